package v1beta2

const (
	// TenantLabel on a namespace names the Tenant that it belongs to.
	TenantLabel = "capsule.clastix.io/tenant"
	// MemberLabel names the Tenant on its namespaces, on what the engine creates
	// in them, and on a TenantOwner that is to own it.
	MemberLabel = "projectcapsule.dev/tenant"
	// MemberNameLabel on a Tenant's namespace holds the namespace's own name.
	MemberNameLabel = "projectcapsule.dev/name"
	// ManagedByLabel names the Tenant on what the engine creates in its namespaces.
	ManagedByLabel = "capsule.clastix.io/managed-by"
	// NameLabel on a Tenant holds its name, so that selectors can match it. The server sets it.
	NameLabel = "kubernetes.io/metadata.name"
	// CordonedLabel pauses replication into a namespace, and users' writes in it, while it is "true".
	CordonedLabel = "projectcapsule.dev/cordoned"
	// RequestedAtAnnotation starts a pass of a replication when it gets a new
	// value. It is removed after the pass.
	RequestedAtAnnotation = "reconcile.projectcapsule.dev/requestedAt"
	// LegacyFinalizer was set by old Capsule releases. It is removed wherever it is found.
	LegacyFinalizer = "capsule.clastix.io/resources"
)
