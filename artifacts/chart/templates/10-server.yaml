# The server's account. It can impersonate every ServiceAccount, so guard it as
# you would cluster-admin.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
---
# This role also owns the APIServices, admission policies and webhooks that the
# server registers. Deleting it removes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure
  labels:
    app.kubernetes.io/name: tenure
rules:
  # Watch the metadata of targets and sources, which can be of any kind. This
  # also covers what admission and priority and fairness read.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
  # Take stranded marks off objects of any kind. Kubernetes treats even that
  # edit of a role or binding as a grant. Binding also gives a Tenant's
  # owners and executor their roles. A freeze gets the labels of a subresource's
  # parent, and a Tenant's namespaces are patched with their labels.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [escalate, bind]
  # Read and write content as a parent's account, recognisably as the engine
  # or as one change window.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [impersonate]
  - apiGroups: [authentication.k8s.io]
    resources:
      - userextras/tenure.dev/engine
      - userextras/addons.projectcapsule.dev/execution
    verbs: [impersonate]
  # Leave authentication and authorization to the cluster.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews, selfsubjectreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Charge new objects of Tenure's kinds to a namespace's ResourceQuota.
  - apiGroups: [""]
    resources: [resourcequotas/status]
    verbs: [update]
  # Register the APIs. RBAC cannot limit create by name.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [create]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      {{- include "tenure.apiServices" . | nindent 6 }}
    # Deleting takes away a name that is no longer served. Some
    # clusters also ask for that right of whoever sets an owner reference.
    verbs: [update, delete]
  # Keep the policies for protection and cordons in place.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames:
      {{- include "tenure.policies" . | nindent 6 }}
    verbs: [update, delete]
  # Keep the webhooks in place.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames:
      {{- include "tenure.webhooks" . | nindent 6 }}
    verbs: [update, delete]
  # Revoke what a permit granted, when its own account no longer can.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [delete]
  # Let users and administrators create namespaces.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [create]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [tenure-namespace-provisioner]
    verbs: [update]
  # Keep the role with which each Tenant's owners watch its namespaces.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [create, delete]
  # Keep the bindings of Tenants' owners and executors.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [create, update, delete]
  # Keep the quotas, limit ranges and network policies of Tenants.
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure
  labels:
    app.kubernetes.io/name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenure
subjects:
  - kind: ServiceAccount
    name: tenure
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tenure
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
rules:
  # The Tenants' executors.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, update, delete]
  # The serving certificate, the Secret values of permits, and the journals of
  # change windows.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tenure
subjects:
  - kind: ServiceAccount
    name: tenure
    namespace: {{ .Release.Namespace | quote }}
---
# Read the authority that signs kube-apiserver's proxied requests.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tenure-authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: tenure
    namespace: {{ .Release.Namespace | quote }}
