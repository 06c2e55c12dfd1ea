{{/* The server's pod, in the Deployment and in the members' StatefulSet. */}}
{{- define "tenure.serverPod" -}}
{{- $external := .Values.externalEtcd.servers }}
{{- $members := include "tenure.hasMembers" . }}
{{- $several := or $external $members -}}
metadata:
  labels:
    {{- include "tenure.serverLabels" . | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: tenure
  terminationGracePeriodSeconds: 60
  {{- include "tenure.pod" . | nindent 2 }}
  {{- if $several }}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      {{- if $external }}
      matchLabelKeys: [pod-template-hash]
      {{- end }}
      labelSelector:
        matchLabels:
          {{- include "tenure.serverLabels" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: tenure
      {{- include "tenure.container" . | nindent 6 }}
      args:
        - --namespace={{ .Release.Namespace }}
        - --secure-port={{ int .Values.port }}
        - --enable-replications={{ .Values.apis.replications }}
        - --enable-permits={{ .Values.apis.permits }}
        - --enable-windows={{ .Values.apis.windows }}
        {{- range $api, $name := .Values.names }}
        {{- if $name }}
        - --{{ $api }}-name={{ $name }}
        {{- end }}
        {{- end }}
        {{- if .Values.tenantRulesWarnOnly }}
        - --tenant-rules-warn-only
        {{- end }}
        {{- if kindIs "string" .Values.defaultMaxPrune }}
        - --default-max-prune={{ .Values.defaultMaxPrune }}
        {{- else if not (kindIs "invalid" .Values.defaultMaxPrune) }}
        - --default-max-prune={{ int .Values.defaultMaxPrune }}
        {{- end }}
        {{- if $external }}
        - {{ printf "--etcd-servers=%s" (join "," $external) | quote }}
        - {{ printf "--etcd-prefix=%s" .Values.externalEtcd.prefix | quote }}
        - --etcd-cafile=/etc/tenure/etcd/ca.crt
        - --etcd-certfile=/etc/tenure/etcd/tls.crt
        - --etcd-keyfile=/etc/tenure/etcd/tls.key
        {{- else }}
        - --data-dir=/var/lib/tenure
        {{- end }}
        {{- if $members }}
        {{- include "tenure.memberFlags" . | nindent 8 }}
        - --member-name=$(POD_NAME)
        - {{ printf "--former-claim=%s" (include "tenure.claim" .) | quote }}
        {{- if .Values.persistence.existingClaim }}
        # A misspelt claim must not give an empty store.
        - --await-hand-over
        {{- end }}
        # etcd starts every lease afresh when its own leader changes.
        - --lease-duration=10s
        {{- end }}
        {{- if $several }}
        # Go on answering until kube-apiserver has turned to the other replicas.
        - --shutdown-delay-duration=10s
        # The end of an HTTP/2 connection drops the writes that are on their way, and kube-apiserver cannot repeat them.
        - --disable-http2-serving
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      {{- if $members }}
      env:
        - name: POD_NAME
          valueFrom: {fieldRef: {fieldPath: metadata.name}}
      {{- end }}
      ports:
        - name: https
          containerPort: {{ int .Values.port }}
        {{- if $members }}
        - name: peer
          containerPort: {{ int (include "tenure.memberPort" $) }}
        - name: member
          containerPort: {{ add1 (include "tenure.memberPort" $) }}
        {{- end }}
      startupProbe:
        httpGet: {scheme: HTTPS, port: https, path: /livez}
        periodSeconds: 2
        timeoutSeconds: 5
        {{- if $members }}
        # A member serves only once it has reached the others. Restarts would delay that.
        failureThreshold: 1000000
        {{- else }}
        failureThreshold: 150
        {{- end }}
      # A restart would not mend the store.
      livenessProbe:
        httpGet: {scheme: HTTPS, port: https, path: "/livez?exclude=etcd"}
        {{- if $several }}
        # kube-apiserver keeps its connection to a hung replica for 45 seconds, unless the process ends.
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 5
        terminationGracePeriodSeconds: 1
        {{- else }}
        timeoutSeconds: 5
        failureThreshold: 6
        {{- end }}
      readinessProbe:
        httpGet: {scheme: HTTPS, port: https, path: /readyz}
        periodSeconds: {{ ternary 2 5 (not (empty $several)) }}
        timeoutSeconds: 5
      volumeMounts:
        {{- if $external }}
        - {name: etcd-tls, mountPath: /etc/tenure/etcd, readOnly: true}
        {{- else }}
        - {name: data, mountPath: /var/lib/tenure}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if or (not $members) .Values.extraVolumes }}
  volumes:
  {{- end }}
    {{- if $external }}
    - name: etcd-tls
      secret:
        secretName: {{ quote .Values.externalEtcd.tlsSecret }}
    {{- else if not $members }}
    - name: data
      persistentVolumeClaim:
        claimName: {{ include "tenure.claim" . | quote }}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* The claim of a single replica. */}}
{{- define "tenure.claim" -}}
{{ .Values.persistence.existingClaim | default "tenure-data" }}
{{- end }}

{{- define "tenure.claimSpec" -}}
accessModes: [ReadWriteOnce]
{{- with .Values.persistence.storageClass }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ quote .Values.persistence.size }}
{{- end }}

{{/* Not empty if the replicas are members of an embedded etcd. */}}
{{- define "tenure.hasMembers" -}}
{{- if and (not .Values.externalEtcd.servers) (eq (include "tenure.replicas" .) "3") }}true{{ end }}
{{- end }}

{{/* The kubelet fills in each Service's address, so the members need no DNS. */}}
{{- define "tenure.memberFlags" -}}
{{- $flags := list }}
{{- range until 3 }}
{{- $flags = append $flags (printf "--member=tenure-%d=[$(TENURE_MEMBER_%d_SERVICE_HOST)]:%d" . . (int (include "tenure.memberPort" $))) }}
{{- end }}
{{- toYaml $flags }}
{{- end }}

{{/* helm upgrade --reuse-values leaves out a value that the earlier chart did not have. */}}
{{- define "tenure.memberPort" -}}
{{ .Values.memberPort | default 2380 | int }}
{{- end }}
