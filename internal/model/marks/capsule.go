package marks

import "strings"

// Annotations of a replication that moves between Capsule and Tenure. Each counts if it is "true".
const (
	// FromCapsule has a replication take over the copies of Capsule's replication of the same name. Like
	// that one, it protects only what was created. If it is removed, the engine puts it back.
	FromCapsule = "tenure.dev/from-capsule"
	// ToCapsule has a replication that is deleted leave its copies to Capsule's replication of the same name.
	ToCapsule = "tenure.dev/to-capsule"
)

// besidePrefix starts the field managers of the claims that replications make beside Capsule.
const besidePrefix = "tenure.dev/"

// BesidePrefix is ReplicationPrefix in a form that Capsule never uses.
func BesidePrefix(namespace, name string) string {
	return besidePrefix + ReplicationPrefix(namespace, name)
}

// IsBesideManager reports whether a field manager starts with a BesidePrefix.
func IsBesideManager(manager string) bool {
	rest, found := strings.CutPrefix(manager, besidePrefix)
	return found && replicationManager.MatchString(rest)
}

// IsManagerOf reports whether a field manager, of either form, is that of a replication.
func IsManagerOf(manager, namespace, name string) bool {
	return strings.HasPrefix(strings.TrimPrefix(manager, besidePrefix), ReplicationPrefix(namespace, name))
}

// ManagedByCapsule reports whether Capsule says that it manages the object. Capsule uses our label keys,
// but it has values of its own, and never names the target.
func (s Set) ManagedByCapsule() bool { return s.setByCapsule(MarkManagedBy) }

// OfCapsule reports whether Capsule manages the object, or created it.
func (s Set) OfCapsule() bool {
	return s.ManagedByCapsule() || s.setByCapsule(MarkCreatedBy) || s[MarkLegacyCreatedBy] != ""
}

func (s Set) setByCapsule(m Mark) bool {
	return Family(s[m]) == LegacyReplications || s[m] != "" && s[MarkTarget] == ""
}
