# A GlobalTenantResource that names no account runs as this one. Only users who
# may impersonate it can write such a replication. Bind it to a smaller role to
# limit what they can replicate.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-executor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
automountServiceAccountToken: false
{{- if .Values.executor.clusterAdmin }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure-executor
  labels:
    app.kubernetes.io/name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: tenure-executor
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
