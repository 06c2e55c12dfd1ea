# Lets an analyst edit one ConfigMap in payroll-prod. A form offers those that
# are labelled as editable, listed with the analyst's own rights. Without a form:
#
#   apiVersion: addons.projectcapsule.dev/v1beta2
#   kind: ResourcePermit
#   metadata: {name: new-rates, namespace: payroll-prod}
#   spec:
#     template: {kind: ResourcePermitTemplate, name: edit-settings}
#     params: {settings: tax-rates}
apiVersion: v1
kind: ConfigMap
metadata:
  name: tax-rates
  namespace: payroll-prod
  labels:
    example.com/editable: "true"
data:
  standard: "0.21"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: settings-granter
  namespace: payroll-prod
---
# Kubernetes lets the account put into a Role only what it holds itself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: settings-granter
  namespace: payroll-prod
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create, patch, delete]
  # The preflight tries the binding while its Role does not exist yet, which takes bind.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    verbs: [bind]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: settings-granter
  namespace: payroll-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: settings-granter}
subjects:
  - {kind: ServiceAccount, name: settings-granter, namespace: payroll-prod}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: settings-lister
  namespace: payroll-prod
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: settings-listers
  namespace: payroll-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: settings-lister}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payroll-analysts}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: permit-requesters
  namespace: payroll-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-requester}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payroll-analysts}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: permit-reviewers
  namespace: payroll-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-reviewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: payroll-leads}
---
apiVersion: addons.projectcapsule.dev/v1beta2
kind: ResourcePermitTemplate
metadata:
  name: edit-settings
  namespace: payroll-prod
  annotations:
    info.projectcapsule.dev/description: Edit one ConfigMap, for up to two hours
spec:
  impersonation: {name: settings-granter}
  maxDuration: 2h
  approvals:
    approvers:
      - {kind: Group, name: payroll-leads}
  paramSchema:
    type: object
    additionalProperties: false
    required: [settings]
    properties:
      settings:
        type: string
        title: The ConfigMap to edit
        x-capsule-form:
          widget: kubernetes-resource
          source: {apiVersion: v1, kind: ConfigMap, labelSelector: example.com/editable=true}
  # A picker only suggests. The choice is loaded, so that it must exist and its label can be checked.
  context:
    resources:
      - kind: ConfigMap
        name: "{{ .settings }}"
        index: chosen
        optional: false
  resources:
    - template: |
        {{- $chosen := index .context.resources.chosen 0 }}
        {{- if ne (index $chosen.metadata.labels "example.com/editable") "true" }}
        {{- fail "that ConfigMap is not labelled as editable" }}
        {{- end }}
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role
        metadata:
          name: "edit-{{ .request.name }}"
        rules:
          - apiGroups: [""]
            resources: [configmaps]
            resourceNames: [{{ $chosen.metadata.name | quote }}]
            verbs: [get, update, patch]
        ---
        apiVersion: rbac.authorization.k8s.io/v1
        kind: RoleBinding
        metadata:
          name: "edit-{{ .request.name }}"
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "edit-{{ .request.name }}"}
        subjects:
          - {apiGroup: rbac.authorization.k8s.io, kind: User, name: {{ .request.username | quote }}}
