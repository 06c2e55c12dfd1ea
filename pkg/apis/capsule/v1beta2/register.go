package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// GroupName is the name of the API group.
const GroupName = "capsule.clastix.io"

// The kinds that the group stores.
const (
	TenantKind               = "Tenant"
	TenantOwnerKind          = "TenantOwner"
	CapsuleConfigurationKind = "CapsuleConfiguration"
	TenantResourceKind       = "TenantResource"
	GlobalTenantResourceKind = "GlobalTenantResource"
)

var (
	// SchemeGroupVersion is the group and version of these kinds.
	SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1beta2"}

	schemeBuilder = runtime.NewSchemeBuilder(addKnownTypes, addDefaults)

	// AddToScheme registers the kinds and their defaults.
	AddToScheme = schemeBuilder.AddToScheme
)

// Resource qualifies a resource name with the group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}

func addKnownTypes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&Tenant{}, &TenantList{},
		&TenantOwner{}, &TenantOwnerList{},
		&CapsuleConfiguration{}, &CapsuleConfigurationList{},
		&TenantResource{}, &TenantResourceList{},
		&GlobalTenantResource{}, &GlobalTenantResourceList{},
		&ReplicationPreview{}, &RolloutAction{}, &RolloutHistory{}, &SelfTenantReview{},
		&managed.ProcessedItemList{}, &managed.ProcessedItemOptions{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}
