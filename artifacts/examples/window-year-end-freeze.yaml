# Refuses changes to production workloads over the year's end, except from the
# group incident-responders, and warns for three days before. It has no actions,
# so it needs no ServiceAccount and no rights. Add a period for each year.
apiVersion: addons.projectcapsule.dev/v1alpha1
kind: ChangeWindow
metadata:
  name: year-end-freeze
spec:
  namespaceSelectors:
    - matchLabels: {environment: prod}
      matchExpressions:
        - {key: capsule.clastix.io/tenant, operator: In, values: [storefront, payroll]}
  periods:
    - {name: winter-2026, start: "2026-12-18T16:00:00Z", end: "2027-01-04T07:00:00Z"}
    - {name: winter-2027, start: "2027-12-17T16:00:00Z", end: "2028-01-03T07:00:00Z"}
  # ReplicaSets and Pods are left out, so that controllers can still replace what fails.
  targets:
    - {name: deployments, apiVersion: apps/v1, kind: Deployment}
    - {name: statefulsets, apiVersion: apps/v1, kind: StatefulSet}
    - {name: daemonsets, apiVersion: apps/v1, kind: DaemonSet}
  admission:
    # With no subresources named, autoscalers and kubectl scale go on working.
    - name: frozen
      targets: [deployments, statefulsets, daemonsets]
      operations: [CREATE, UPDATE, DELETE]
      audience:
        exclude:
          - {kind: Group, name: incident-responders}
          - {kind: Group, name: "system:serviceaccounts:kube-system"}
      message: "production is frozen until {{ .window.end }}"
  config:
    admission:
      warnings:
        - name: last-call
          when: BeforeStart
          within: 72h
          targets: [deployments, statefulsets, daemonsets]
          operations: [CREATE, UPDATE]
          message: "production freezes at {{ .window.start }}"
