// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.projectcapsule.addons.v1beta2
// +groupName=addons.projectcapsule.dev
// +groupGoName=Addons

// Package v1beta2 holds resource permits and their templates, the kinds of
// addons.projectcapsule.dev/v1beta2.
package v1beta2
