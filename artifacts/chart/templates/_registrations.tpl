{{/* The names of what the server registers, and the uninstall removes. */}}

{{- define "tenure.apiServices" -}}
- v1beta2.capsule.clastix.io
- v1beta2.addons.projectcapsule.dev
- v1alpha1.addons.projectcapsule.dev
- v1.tenure.dev
- v1.admission.tenure.dev
{{- end }}

{{- define "tenure.policies" -}}
- tenure-protection
- tenure-protection-managed-by
- tenure-protection-protected-by
- tenure-protection-created-by
- tenure-protection-replications
- tenure-protection-legacy
- tenure-protection-permits
- tenure-protection-permit-controller
- tenure-api-names
- tenure-namespace-marks
- tenure-namespace-rules
- tenure-rules-pods
- tenure-rules-pod-metadata
- tenure-rules-volume-claims
- tenure-rules-device-claims
- tenure-rules-services
- tenure-rules-service-metadata
- tenure-rules-ingresses
- tenure-rules-gateways
- tenure-namespacereviews
{{- end }}

{{- define "tenure.webhooks" -}}
- tenure-serviceaccountreviews
- tenure-changewindowreviews
- tenure-tenantdefaultreviews
- tenure-hostnamereviews
- tenure-namespaceassignmentreviews
- tenure-namespacereviews
{{- end }}
