// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.projectcapsule.addons.v1alpha1
// +groupName=addons.projectcapsule.dev
// +groupGoName=Addons

// Package v1alpha1 holds ChangeWindow, the kind of addons.projectcapsule.dev/v1alpha1.
package v1alpha1
