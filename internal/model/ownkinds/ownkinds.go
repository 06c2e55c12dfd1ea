// Package ownkinds lists the kinds that Tenure stores. No namespace may be owned by one of them: the garbage
// collector would delete the namespace with its owner, or when the store is lost.
package ownkinds

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
	windows "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// List is a list of kinds.
type List []schema.GroupVersionKind

// All holds each kind under Capsule's name for it. It must not be changed.
var All = List{
	capsule.SchemeGroupVersion.WithKind("CapsuleConfiguration"),
	capsule.SchemeGroupVersion.WithKind(capsule.GlobalTenantResourceKind),
	capsule.SchemeGroupVersion.WithKind("Tenant"),
	capsule.SchemeGroupVersion.WithKind("TenantOwner"),
	capsule.SchemeGroupVersion.WithKind(capsule.TenantResourceKind),
	addons.SchemeGroupVersion.WithKind("GlobalResourcePermitTemplate"),
	addons.SchemeGroupVersion.WithKind("ResourcePermit"),
	addons.SchemeGroupVersion.WithKind("ResourcePermitTemplate"),
	windows.SchemeGroupVersion.WithKind("ChangeWindow"),
	tenure.SchemeGroupVersion.WithKind(tenure.PermitRecordKind),
}

// Served returns the kinds as the cluster knows them. Beside Capsule, the kinds of tenancy are not among them.
func Served(own names.Own) List {
	var served List
	for _, kind := range All {
		if renamed := own.OfKind(kind); renamed.GroupVersion() == own.Of(kind.GroupVersion()) {
			served = append(served, renamed)
		}
	}
	return served
}

// IsOwner reports whether a reference names one of the kinds, in any version.
func (l List) IsOwner(reference metav1.OwnerReference) bool {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
	return slices.ContainsFunc(l, func(own schema.GroupVersionKind) bool { return own.GroupKind() == kind })
}
