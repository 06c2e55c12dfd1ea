# Lets a team take its own namespace out of window-year-end-freeze.yaml, once a
# release manager agrees:
#
#   kubectl tenure wake year-end-freeze -n storefront-prod --for 1h --reason "OPS-1042: checkout returns 502"
#   kubectl tenure review -n storefront-prod
#
# The permit adds one entry to the window's exemptNamespaces, and its end takes
# that entry off. The entry names the permit's own namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: freeze-excepter
  namespace: platform-assets
---
# With neither create nor delete, a permit can neither make nor remove the window.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: freeze-excepter
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [changewindows]
    resourceNames: [year-end-freeze]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: freeze-excepter
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: freeze-excepter}
subjects:
  - {kind: ServiceAccount, name: freeze-excepter, namespace: platform-assets}
---
# Those with edit or admin in the namespace need no such binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: exception-requesters
  namespace: storefront-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-requester}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: storefront-developers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: exception-reviewers
  namespace: storefront-prod
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-reviewer}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: release-managers}
---
apiVersion: addons.projectcapsule.dev/v1beta2
kind: GlobalResourcePermitTemplate
metadata:
  # kubectl tenure wake looks for exempt- and the name of the window.
  name: exempt-year-end-freeze
  annotations:
    info.projectcapsule.dev/description: Lifts the freeze in this namespace, for up to four hours
spec:
  impersonation: {name: freeze-excepter, namespace: platform-assets}
  namespaceSelectors:
    - matchLabels: {capsule.clastix.io/tenant: storefront, environment: prod}
  defaultDuration: 1h
  maxDuration: 4h
  keepFor: 30d
  maxOpenPerUser: 2
  approvals:
    approvers:
      - {kind: Group, name: release-managers}
    # The entry's until is counted from the request, so a later start cannot be approved.
    conditions: ["!has(request.spec.startTime)"]
    timeout: 8h
  resources:
    # With protect, nobody else could edit the window. There is no force: if the
    # namespace has an entry already, the permit fails, for that entry could outlast it.
    - policy: {creation: Merge, protect: false}
      # The permit's end comes first. The until is only a bound: timeout plus maxDuration.
      template: |
        {{- $asked := mustToDate "2006-01-02T15:04:05Z07:00" .request.timestamp }}
        apiVersion: addons.projectcapsule.dev/v1alpha1
        kind: ChangeWindow
        metadata: {name: year-end-freeze}
        spec:
          exemptNamespaces:
            - name: {{ quote .request.namespace }}
              until: {{ dateInZone "2006-01-02T15:04:05Z" (mustDateModify "12h" $asked) "UTC" | quote }}
              reason: {{ printf "%s: %s" .request.username (.request.reason | default "no reason given") | printf "%.256s" | toJSON }}
