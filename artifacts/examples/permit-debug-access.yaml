# Lets those on call read logs and open a shell in storefront-test, with no
# reviewer. A request needs only a reason:
#
#   apiVersion: addons.projectcapsule.dev/v1beta2
#   kind: ResourcePermit
#   metadata: {name: slow-cart, namespace: storefront-test}
#   spec:
#     template: {kind: ResourcePermitTemplate, name: debug-access}
#     reason: the cart takes ten seconds to load
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: debugger
  namespace: storefront-test
rules:
  - apiGroups: [""]
    resources: [pods, pods/log]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [get, create]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: debug-granter
  namespace: storefront-test
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: debug-granter
  namespace: storefront-test
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [get, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [debugger]
    verbs: [bind]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: debug-granter
  namespace: storefront-test
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: debug-granter}
subjects:
  - {kind: ServiceAccount, name: debug-granter, namespace: storefront-test}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: permit-requesters
  namespace: storefront-test
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-requester}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: storefront-oncall}
---
apiVersion: addons.projectcapsule.dev/v1beta2
kind: ResourcePermitTemplate
metadata:
  name: debug-access
  namespace: storefront-test
  annotations:
    info.projectcapsule.dev/description: Logs, a shell and port forwarding, for up to an hour
spec:
  impersonation: {name: debug-granter}
  defaultDuration: 15m
  maxDuration: 1h
  keepFor: 1w
  approvals:
    auto: true
    # A request that meets no condition is refused.
    conditions:
      - '"storefront-oncall" in requestor.groups && has(request.spec.reason) && request.spec.reason != ""'
  resources:
    - targets:
        - apiVersion: rbac.authorization.k8s.io/v1
          kind: RoleBinding
          metadata:
            name: "debug-{{ .request.name }}"
          roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: debugger}
          subjects:
            - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "{{ .request.username }}"}
