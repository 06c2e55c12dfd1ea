# Closes production namespaces to incoming traffic, until a team's own
# NetworkPolicy opens something.
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata:
  name: default-deny
spec:
  tenantSelector:
    matchLabels:
      showcase: "true"
  resources:
    - namespaceSelector:
        matchLabels:
          environment: prod
      policy:
        # The default. Not even a cluster administrator can edit or delete a copy.
        protect: true
      rawItems:
        - apiVersion: networking.k8s.io/v1
          kind: NetworkPolicy
          metadata:
            name: default-deny
          spec:
            podSelector: {}
            policyTypes: [Ingress]
