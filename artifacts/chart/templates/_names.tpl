{{/* Capsule's group version for each API. */}}
{{- define "tenure.capsuleNames" -}}
replications: capsule.clastix.io/v1beta2
permits: addons.projectcapsule.dev/v1beta2
windows: addons.projectcapsule.dev/v1alpha1
{{- end }}

{{/*
"true" if an API is served as tenure.dev/v1, given (list $ "replications"). Without a value, this foresees the
server's choice from the cluster's APIServices. helm template sees no cluster, and so assumes Capsule's name.
*/}}
{{- define "tenure.hasOwnName" -}}
{{- $root := first . }}
{{- $api := last . }}
{{- $name := get ($root.Values.names | default dict) $api }}
{{- if and (ne ($name | toString) "tenure") ($root.Capabilities.APIVersions.Has "apiregistration.k8s.io/v1") }}
{{- $version := get (include "tenure.capsuleNames" . | fromYaml) $api | splitList "/" | reverse | join "." }}
{{- $capsules := lookup "apiregistration.k8s.io/v1" "APIService" "" $version }}
{{- $ours := lookup "apiregistration.k8s.io/v1" "APIService" "" "v1.tenure.dev" }}
{{- $taken := not (empty $capsules) }}
{{- range dig "metadata" "ownerReferences" list $capsules }}
{{- if and (eq .kind "ClusterRole") (eq .name "tenure") }}
{{- $taken = false }}
{{- end }}
{{- end }}
{{- if $name }}
{{- /* The roles would let namespace admins write Capsule's TenantResources, and nobody could reach Tenure's. */}}
{{- if and $taken (eq $api "replications") (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "tenantresources.capsule.clastix.io") }}
{{- fail "Capsule's CRDs still serve capsule.clastix.io/v1beta2: set names.replications=tenure, or take the cluster over with kubectl tenure migrate cluster" }}
{{- end }}
{{- else if or $taken (dig "metadata" "annotations" "tenure.dev/serves" "" $ours | splitList "," | has $api) }}
{{- $name = "tenure" }}
{{- end }}
{{- end }}
{{- if eq ($name | toString) "tenure" }}true{{ end }}
{{- end }}

{{/* The apiGroups of an API's roles. Capsule's group is left out where its kinds may be Capsule's own. */}}
{{- define "tenure.apiGroups" -}}
{{- if include "tenure.hasOwnName" . -}}
[tenure.dev]
{{- else -}}
[{{ get (include "tenure.capsuleNames" . | fromYaml) (last .) | dir }}, tenure.dev]
{{- end }}
{{- end }}

{{/* "true" unless a ClusterRole exists that is not this release's, given (list $ "name"). The server keeps such a role in order. */}}
{{- define "tenure.mayShipRole" -}}
{{- $root := first . }}
{{- $live := dict }}
{{- if $root.Capabilities.APIVersions.Has "rbac.authorization.k8s.io/v1" }}
{{- $live = lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (last .) }}
{{- end }}
{{- if or (empty $live) (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $live) "tenure") }}true{{ end }}
{{- end }}
