# Makes a developer admin of a production namespace for a while, once one of
# the Tenant's leads agrees. A developer asks with:
#
#   apiVersion: addons.projectcapsule.dev/v1beta2
#   kind: ResourcePermit
#   metadata: {name: fix-checkout, namespace: storefront-prod}
#   spec:
#     template: {kind: GlobalResourcePermitTemplate, name: namespace-admin}
#     params: {ticket: OPS-1042}
#     duration: 30m
#
# The template's account can bind the role admin, in storefront-prod only.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: admin-granter
  namespace: platform-assets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: admin-granter
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [admin]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: admin-granter
  namespace: storefront-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin-granter}
subjects:
  - {kind: ServiceAccount, name: admin-granter, namespace: platform-assets}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: permit-requesters
  namespace: storefront-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-requester}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: storefront-oncall}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: permit-reviewers
  namespace: storefront-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-reviewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: storefront-leads}
---
apiVersion: addons.projectcapsule.dev/v1beta2
kind: GlobalResourcePermitTemplate
metadata:
  name: namespace-admin
  annotations:
    info.projectcapsule.dev/description: Admin of one production namespace, for up to four hours
spec:
  impersonation: {name: admin-granter, namespace: platform-assets}
  namespaceSelectors:
    - matchLabels: {capsule.clastix.io/tenant: storefront, environment: prod}
  defaultDuration: 1h
  maxDuration: 4h
  keepFor: 30d
  maxOpenPerUser: 1
  approvals:
    approvers:
      - {kind: Group, name: storefront-leads}
    timeout: 8h
  paramSchema:
    type: object
    additionalProperties: false
    required: [ticket]
    properties:
      ticket: {type: string, pattern: "^OPS-[0-9]{1,8}$", description: The incident or change that needs it}
  resources:
    - targets:
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata:
            name: "admin-{{ .request.name }}"
            labels:
              example.com/ticket: "{{ .ticket }}"
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
          subjects:
            - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "{{ .request.username }}"}
