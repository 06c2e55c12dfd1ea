package managed

// CreationPolicy says whether an existing object may be adopted.
// +enum
type CreationPolicy string

const (
	// CreationOwner refuses an object that was created by someone else.
	CreationOwner CreationPolicy = "Owner"
	// CreationMerge adopts an object that was created by someone else.
	CreationMerge CreationPolicy = "Merge"
)

// DeletionPolicy says what becomes of an object that is no longer wanted.
// +enum
type DeletionPolicy string

const (
	// DeletionRemove deletes a created object, and takes the applied fields off an adopted one.
	DeletionRemove DeletionPolicy = "Remove"
	// DeletionOrphan stops tracking the object and leaves its content.
	DeletionOrphan DeletionPolicy = "Orphan"
)

// Policy governs how objects are applied, protected and cleaned up.
type Policy struct {
	// creation decides what happens when the object already exists and was
	// made by someone else: Owner fails, Merge adopts it. Defaults to Owner.
	// +optional
	Creation CreationPolicy `json:"creation,omitempty"`

	// protect refuses direct updates and deletes of the object, also by
	// cluster administrators. Defaults to true.
	// +optional
	Protect *bool `json:"protect,omitempty"`

	// force takes over fields that another field manager owns with a
	// different value. Defaults to false.
	// +optional
	Force bool `json:"force"`

	// deletion decides what happens when the object is no longer produced.
	// Remove deletes it, or only the applied fields if it was adopted. Orphan
	// leaves it as it is. Defaults to Remove.
	// +optional
	Deletion DeletionPolicy `json:"deletion,omitempty"`

	// condition is a boolean CEL expression of at most 4096 characters. Content
	// is written only while it is true. It sees `object`, the live object or
	// null, and `now`, the current time.
	// +optional
	Condition *string `json:"condition,omitempty"`

	// recreate deletes the object and creates it again when an immutable field
	// has to change. Adopted and shared objects are never recreated. Defaults
	// to false.
	// +optional
	Recreate bool `json:"recreate,omitempty"`

	// once writes the object one time for each content. If it is deleted
	// afterwards, as a finished Job is, it is not created again until its content
	// changes. Defaults to false.
	// +optional
	Once bool `json:"once,omitempty"`

	// ignore lists up to 64 JSON pointers, such as /spec/replicas. These fields
	// are set when the object is created, and never changed after that.
	// +optional
	// +listType=atomic
	Ignore []string `json:"ignore,omitempty"`

	// mergeLists lists up to 64 JSON pointers of lists that server-side apply
	// would replace whole, such as /imagePullSecrets. Tenure adds its entries to
	// those that such a list has, and later removes only the ones that it added.
	// +optional
	// +listType=atomic
	MergeLists []string `json:"mergeLists,omitempty"`
}

// Default fills in the fields that were left out.
func (p *Policy) Default() {
	if p.Creation == "" {
		p.Creation = CreationOwner
	}
	if p.Protect == nil {
		p.Protect = new(true)
	}
	if p.Deletion == "" {
		p.Deletion = DeletionRemove
	}
}

// Protects reports whether the policy asks for protection.
func (p *Policy) Protects() bool {
	return p.Protect == nil || *p.Protect
}
