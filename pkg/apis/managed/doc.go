// +k8s:deepcopy-gen=package
// +k8s:openapi-gen=true
// +k8s:openapi-model-package=dev.tenure.managed

// Package managed holds the API types shared by every kind that keeps objects
// in a cluster: how objects are applied, how inputs are referred to, and how
// outcomes are reported.
package managed
