# Prometheus rules. They expect every replica to be scraped under job="tenure".
groups:
  - name: tenure
    rules:
      - alert: TenureDown
        expr: absent(up{job="tenure"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tenure answers.
          description: Permits do not expire, windows do not close and no namespace finishes deleting. kubectl tenure doctor gives the cause.
      - alert: TenureUnreachable
        expr: avg(avg_over_time(tenure_api_reachable{job="tenure"}[2m])) < 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Tenure runs, but requests through kube-apiserver do not reach it.
          description: Its APIs and webhooks fail, and no namespace finishes deleting. Look for a firewall or a NetworkPolicy. kubectl tenure doctor gives the cause.
      - alert: TenureHasNoLeader
        expr: max(tenure_engine_leader{job="tenure"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Tenure runs the engine.
          description: Nothing is applied or revoked. Check the store, and the readiness check protection-policy.
      - alert: TenureNotReady
        expr: kubernetes_healthcheck{job="tenure", type="readyz"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Readiness check {{ $labels.name }} fails on {{ $labels.instance }}.
          description: The path /readyz/{{ $labels.name }} and the log give the cause.
      - alert: TenurePermitOverdue
        expr: max by (target_namespace, name) (tenure_permit_overdue{job="tenure"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Permit {{ $labels.target_namespace }}/{{ $labels.name }} has ended and still holds objects.
          description: Access may remain. Its Ready condition names the objects and why they cannot be removed.
      - alert: TenureQueueStalled
        expr: |
          time() - tenure_queue_last_success_timestamp_seconds{job="tenure"} > 600
          and on (instance, name) workqueue_depth{job="tenure"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Queue {{ $labels.name }} has work waiting, and no sync has succeeded for ten minutes.
          description: Look for slow admission webhooks or throttling at kube-apiserver.
      - alert: TenureSyncsFailing
        expr: sum by (name) (rate(tenure_queue_syncs_total{job="tenure", result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Syncs of queue {{ $labels.name }} keep failing.
          description: The leader logs each as "Sync failed".
      - alert: TenureWritesFailing
        expr: |
          sum(rate(tenure_target_writes_total{job="tenure", result="error"}[5m]))
          / sum(rate(tenure_target_writes_total{job="tenure"}[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of Tenure's writes to targets fail.
          description: The status of each parent that is not Ready gives the cause.
      - alert: TenurePruneHeld
        expr: max by (target_namespace, name) (tenure_replication_held_deletions{job="tenure"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Replication {{ $labels.name }} holds the deletion of {{ $value }} objects.
          description: Held bindings still grant access. Mend the cause, or review and confirm with kubectl tenure prune.
      - alert: TenureRolloutStopped
        expr: max by (target_namespace, name, phase) (tenure_replication_rollout_phase{job="tenure", phase=~"Halted|RolledBack"}) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The rollout of replication {{ $labels.name }} is {{ $labels.phase }}.
          description: Its spec has not passed all waves. kubectl tenure rollout status gives the cause. Mend the spec, or retry the rollout.
      - alert: TenureGlobalReplicationNotReady
        expr: max by (name) (capsule_global_resource_condition{job="tenure", condition="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: GlobalTenantResource {{ $labels.name }} is not Ready.
          description: Its Ready condition gives the cause.
      - alert: TenureReplicationNotReady
        expr: max by (target_namespace, name) (capsule_resource_condition{job="tenure", condition="Ready"}) == 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: TenantResource {{ $labels.target_namespace }}/{{ $labels.name }} is not Ready.
          description: Its Ready condition gives the cause.
      - alert: TenureWindowRestoreFailing
        expr: sum(rate(change_window_executions_total{job="tenure", phase="end", result="error"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: End steps of a ChangeWindow keep failing.
          description: Objects stay as the window left them. The window's status lists the failures.
      - alert: TenureAPIClash
        expr: max by (group_version) (tenure_api_clash{job="tenure"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Tenure and something else both want {{ $labels.group_version }}.
          description: The objects of one of them cannot be reached. The server's log names the setting that makes room.
      - alert: TenureObjectUnreadable
        expr: max by (resource) (tenure_unreadable_objects{job="tenure"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store holds {{ $labels.resource }} that cannot be read whole.
          description: The server does not act on them. kubectl tenure doctor names them. Delete them and create them again.
      - alert: TenureJournalOrphaned
        expr: max(change_window_orphaned_journals{job="tenure"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A ChangeWindow has gone with end steps still owed.
          description: Its objects stay patched. kubectl tenure doctor names the journal.
      - alert: TenureReceiverDown
        expr: min by (receiver) (tenure_notification_receiver_up{job="tenure"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Notices do not reach the receiver {{ $labels.receiver }}.
          description: Reviewers may not learn of requests. kubectl tenure doctor gives the cause.
