# Lets a scraper read Tenure's metrics and the cause of a failed readiness check.
# RBAC does not tell servers apart, so it opens the same paths of kube-apiserver.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-monitoring
rules:
  - nonResourceURLs: [/metrics, /readyz/*]
    verbs: [get]
