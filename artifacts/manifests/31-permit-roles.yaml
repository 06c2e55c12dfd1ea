# Generated from artifacts/chart by make generate. Do not edit.
# Ask for permits. Whoever has edit or admin in a namespace may. The view role
# gets nothing: parameters and templates can hold what belongs in a Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-permit-requester
  labels:
    app.kubernetes.io/name: tenure
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits/status, resourcepermits/items]
    verbs: [get]
  # This ends, retries or extends only the caller's own permits.
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits/requestor]
    verbs: [get, patch, update]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermittemplates]
    verbs: [get, list, watch]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermitoffers]
    verbs: [get, list]
---
# Approve, deny, retry and expire permits. No built-in role includes this, or
# every namespace's admin could approve what a global template grants.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-permit-reviewer
  labels:
    app.kubernetes.io/name: tenure
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits, resourcepermittemplates]
    verbs: [get, list, watch]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits/items]
    verbs: [get]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits/status]
    verbs: [get, patch, update]
---
# Browse the global templates. This takes a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-global-permit-template-reader
  labels:
    app.kubernetes.io/name: tenure
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [globalresourcepermittemplates]
    verbs: [get, list, watch]
---
# Read the records of all permits, with their reasons and parameters. This takes
# a ClusterRoleBinding. No role can change a record.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-permit-auditor
  labels:
    app.kubernetes.io/name: tenure
rules:
  - apiGroups: [tenure.dev]
    resources: [permitrecords]
    verbs: [get, list, watch]
---
# A namespace's admin may write its templates. That adds no power: a template
# runs as an account that its author must already be able to impersonate.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tenure-permits-admin
  labels:
    app.kubernetes.io/name: tenure
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermits, resourcepermittemplates]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [addons.projectcapsule.dev, tenure.dev]
    resources: [resourcepermittemplates/status]
    verbs: [get]
