// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=io.clastix.capsule.v1beta2
// +groupName=capsule.clastix.io
// +groupGoName=Capsule

// Package v1beta2 holds the kinds of capsule.clastix.io/v1beta2, and their defaults.
package v1beta2
