{{- if .Values.apis.replications }}
{{- $groups := include "tenure.apiGroups" (list . "replications") }}
# Whoever is admin in a namespace may manage its TenantResources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-tenantresources-admin
  labels:
    app.kubernetes.io/name: tenure
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: {{ $groups }}
    resources: [tenantresources]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: {{ $groups }}
    resources: [tenantresources/status, tenantresources/items, tenantresources/revisions]
    verbs: [get]
  - apiGroups: {{ $groups }}
    resources: [tenantresources/preview, tenantresources/promote, tenantresources/abort, tenantresources/retry]
    verbs: [create]
{{- end }}
