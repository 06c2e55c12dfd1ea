{{- if .Values.uninstallHook }}
# The hook has an account of its own, since it begins by unbinding the server's.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tenure-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-uninstall
  labels:
    app.kubernetes.io/name: tenure
rules:
  # Find journals, and what permits hold, which can be of any kind.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list]
  # These cannot be named, since each Tenant has a role and a binding for its owners.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [delete]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      {{- include "tenure.apiServices" . | nindent 6 }}
    verbs: [delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames:
      {{- include "tenure.policies" . | nindent 6 }}
    verbs: [delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames:
      {{- include "tenure.webhooks" . | nindent 6 }}
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tenure-uninstall
  labels:
    app.kubernetes.io/name: tenure
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tenure-uninstall
subjects:
  - kind: ServiceAccount
    name: tenure-uninstall
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: tenure-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: tenure
  annotations:
    helm.sh/hook: pre-delete
    # A failed Job stays for an hour, since its log says why it refused.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # A pod that starts after helm has given up must not uninstall anything.
  activeDeadlineSeconds: 280
  # A Job cannot be changed, so one that kubectl made would fail the next upgrade.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tenure
        app.kubernetes.io/component: uninstall
    spec:
      serviceAccountName: tenure-uninstall
      restartPolicy: Never
      {{- include "tenure.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "tenure.container" . | nindent 10 }}
          # kubectl applies this Job like any other object of helm template.
          args: [uninstall, --hook]
{{- end }}
