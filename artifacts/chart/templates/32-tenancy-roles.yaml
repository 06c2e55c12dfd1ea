{{- if and .Values.apis.replications (not (include "tenure.hasOwnName" (list . "replications"))) }}
{{- if include "tenure.mayShipRole" (list . "capsule-namespace-deleter") }}
# Owners and administrators hold this in a Tenant's namespaces. A RoleBinding
# limits it to the namespace that the binding is in.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capsule-namespace-deleter
  labels:
    app.kubernetes.io/name: tenure
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, patch, delete]
{{- end }}
{{- if include "tenure.mayShipRole" (list . "capsule-namespace-provisioner") }}
---
# The server binds this to users and administrators, once its webhooks check
# their namespaces. Do not bind it yourself. kubectl apply needs the get.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capsule-namespace-provisioner
  labels:
    app.kubernetes.io/name: tenure
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, get]
{{- end }}
{{- end }}
