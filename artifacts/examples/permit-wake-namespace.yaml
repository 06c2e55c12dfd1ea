# Lets a team wake its own namespace from window-nightly-downscale.yaml, with no
# reviewer and no right to the window:
#
#   kubectl tenure wake nightly-downscale -n storefront-test --for 3h --reason "release rehearsal"
#
# The permit adds one entry to the window's exemptNamespaces, and its end takes
# that entry off. The entry names the permit's own namespace, so whoever may
# request permits in a namespace can wake that one and no other.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: namespace-waker
  namespace: platform-assets
---
# With neither create nor delete, a permit can neither make nor remove the window.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: namespace-waker
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [changewindows]
    resourceNames: [nightly-downscale]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: namespace-waker
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: namespace-waker}
subjects:
  - {kind: ServiceAccount, name: namespace-waker, namespace: platform-assets}
---
# Those with edit or admin in the namespace need no such binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wake-requesters
  namespace: storefront-test
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenure-permit-requester}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: storefront-developers}
---
apiVersion: addons.projectcapsule.dev/v1beta2
kind: GlobalResourcePermitTemplate
metadata:
  # kubectl tenure wake looks for exempt- and the name of the window.
  name: exempt-nightly-downscale
  annotations:
    info.projectcapsule.dev/description: Wakes this namespace, for up to twelve hours
spec:
  impersonation: {name: namespace-waker, namespace: platform-assets}
  namespaceSelectors:
    - matchLabels: {capsule.clastix.io/tenant: storefront, environment: test}
  defaultDuration: 2h
  maxDuration: 12h
  keepFor: 1w
  # A window holds at most 64 exemptions.
  maxOpenPerUser: 4
  approvals:
    auto: true
    # The entry's end is counted from the request, so a later start is refused.
    conditions: ["!has(request.spec.startTime)"]
  context:
    resources:
      - {index: window, apiVersion: addons.projectcapsule.dev/v1alpha1, kind: ChangeWindow, name: nightly-downscale, optional: false}
  resources:
    # With protect, nobody else could edit the window. With force, a permit can
    # prolong an exemption, or take the place of one that has run out.
    - policy: {creation: Merge, protect: false, force: true}
      template: |
        {{- $asked := mustToDate "2006-01-02T15:04:05Z07:00" .request.timestamp }}
        {{- $end := mustDateModify (.request.duration | default "2h") $asked }}
        {{- $until := dateInZone "2006-01-02T15:04:05Z" $end "UTC" }}
        {{- /* An exemption that lasts longer is not cut short. */}}
        {{- range dig "spec" "exemptNamespaces" list (first .context.resources.window) }}
        {{-   if and (eq .name $.request.namespace) (gt .until $until) }}{{ $until = .until }}{{ end }}
        {{- end }}
        apiVersion: addons.projectcapsule.dev/v1alpha1
        kind: ChangeWindow
        metadata: {name: nightly-downscale}
        spec:
          exemptNamespaces:
            - name: {{ quote .request.namespace }}
              until: {{ quote $until }}
              reason: {{ printf "%s: %s" .request.username (.request.reason | default "no reason given") | printf "%.256s" | toJSON }}
