# Generated from artifacts/chart by make generate. Do not edit.
# Whoever is admin in a namespace may manage its TenantResources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-tenantresources-admin
  labels:
    app.kubernetes.io/name: tenure
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [capsule.clastix.io, tenure.dev]
    resources: [tenantresources]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [capsule.clastix.io, tenure.dev]
    resources: [tenantresources/status, tenantresources/items, tenantresources/revisions]
    verbs: [get]
  - apiGroups: [capsule.clastix.io, tenure.dev]
    resources: [tenantresources/preview, tenantresources/promote, tenantresources/abort, tenantresources/retry]
    verbs: [create]
