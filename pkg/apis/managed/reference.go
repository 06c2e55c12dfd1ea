package managed

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Reference selects existing objects of one kind. Its name, namespace and
// selector may hold the tags {{tenant.name}} and {{namespace}}.
type Reference struct {
	// apiVersion is the group and version of the objects. Defaults to v1.
	// +optional
	APIVersion string `json:"apiVersion,omitempty"`

	// kind is the kind of the objects.
	// +required
	Kind string `json:"kind"`

	// name picks one object, and is at most 253 characters long. Without it
	// the objects are listed.
	// +optional
	Name string `json:"name,omitempty"`

	// namespace is where to read. Without it, a context entry reads the
	// namespace being rendered for, a TenantResource copies from its own
	// namespace, and a GlobalTenantResource copies from all namespaces.
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// selector filters a list by label. It has no effect when name is set.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// optional tolerates the absence of the named object, which is otherwise an error.
	// Defaults to true.
	// +optional
	Optional *bool `json:"optional,omitempty"`
}

// Default fills in the fields that were left out.
func (r *Reference) Default() {
	if r.APIVersion == "" {
		r.APIVersion = "v1"
	}
	if r.Optional == nil {
		r.Optional = new(true)
	}
}

// IsOptional reports whether the named object may be missing.
func (r *Reference) IsOptional() bool {
	return r.Optional == nil || *r.Optional
}

// Context is the cluster data that templates can read.
type Context struct {
	// resources are loaded before rendering. Each gives the templates a list of objects.
	// +optional
	// +listType=atomic
	Resources []ContextReference `json:"resources,omitempty"`
}

// ContextReference loads objects for templates.
type ContextReference struct {
	Reference `json:",inline"`

	// index is the key under which templates find the objects. Defaults to
	// the entry's position, counted from 0. It cannot be a built-in key.
	// +optional
	Index string `json:"index,omitempty"`
}

// ServiceAccountReference names a ServiceAccount in any namespace.
type ServiceAccountReference struct {
	// name is the name of the ServiceAccount.
	// +required
	Name string `json:"name"`

	// namespace is the namespace of the ServiceAccount.
	// +required
	Namespace string `json:"namespace"`
}

// LocalReference names an object that lives beside the one referring to it.
type LocalReference struct {
	// name is the name of the object.
	// +required
	Name string `json:"name"`
}
