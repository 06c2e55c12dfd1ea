# docs/install.md explains each value.

image:
  repository: tenure
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

apis:
  replications: true
  permits: true
  windows: true

# The name of each API: capsule, or tenure for tenure.dev/v1. If empty, the name
# stays as it is, and a first start takes Capsule's where that is free.
names:
  replications: ""
  permits: ""
  windows: ""

# The spec.maxPrune of replications that set none: a number, or a percentage
# such as 10%. They have no limit, if null.
defaultMaxPrune: null

# Admit what breaks a Tenant's rules, with a warning, and add no quota, policy,
# metadata or default for them. This shows whom the rules would affect.
tenantRulesWarnOnly: false

# One with the embedded etcd and two with an external one, if null. The embedded
# etcd can also run on three.
replicas: null

port: 8443
# Three members reach each other on this port and the next.
memberPort: 2380
hostNetwork: false

# Leave the user, the group and fsGroup of the pods to the cluster, as OpenShift requires.
platformAssignsUser: false

# The embedded etcd's volume, for each replica. It outlives the release.
persistence:
  size: 8Gi
  storageClass: ""
  existingClaim: ""

externalEtcd:
  # https URLs. With none, the server runs an etcd of its own.
  servers: []
  # A Secret with ca.crt, tls.crt and tls.key.
  tlsSecret: ""
  prefix: /tenure

executor:
  clusterAdmin: true

uninstallHook: true

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 2Gi

extraArgs: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
