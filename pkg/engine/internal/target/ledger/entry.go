// Package ledger records, in etcd, what the engine has written or is about to
// write. Its entries hold identities, policies and hashes, never content.
package ledger

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/fields"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// The JSON form of the types in this file is the stored format. Later releases
// must read it, so fields are only ever added.

// Target identifies an object that the engine writes.
type Target = kinds.Target

// Parent is the object on whose behalf targets are written.
type Parent struct {
	Kind      string       `json:"kind"`
	Namespace string       `json:"namespace,omitempty"`
	Name      string       `json:"name"`
	UID       types.UID    `json:"uid"`
	Family    marks.Family `json:"family"`
	// Global is set if the parent was defined outside any namespace.
	Global bool `json:"global,omitempty"`
}

func (p Parent) String() string {
	return Target{Kind: p.Kind, Namespace: p.Namespace, Name: p.Name}.String()
}

// Destination is the Tenant and namespace that an object was rendered for. Either may be empty.
type Destination struct {
	Tenant    string `json:"tenant,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// Slot is the key of a destination within its parent: the namespace or, if there is
// none, the Tenant. A namespace that moves to another Tenant keeps its slot and its claims.
type Slot = replica.Slot

// Slot is the destination's slot.
func (d Destination) Slot() Slot {
	if d.Namespace != "" {
		return Slot{Namespace: d.Namespace}
	}
	return Slot(d)
}

// State says what is known about an entry's writes.
type State string

const (
	// Listed entries were only ever skipped or refused. They are not claims.
	Listed State = "Listed"
	// Intended entries were stored ahead of a first write. A read tells whether it landed.
	Intended State = "Intended"
	// Held entries are claims on the object with the recorded UID.
	Held State = "Held"
)

// Policy is a block's policy, less its condition.
type Policy struct {
	Merge    bool `json:"merge,omitempty"`
	Protect  bool `json:"protect,omitempty"`
	Force    bool `json:"force,omitempty"`
	Orphan   bool `json:"orphan,omitempty"`
	Recreate bool `json:"recreate,omitempty"`
	Once     bool `json:"once,omitempty"`
	// Ignore and MergeLists hold JSON pointers.
	Ignore     Packed[[]string] `json:"ignore,omitempty"`
	MergeLists Packed[[]string] `json:"mergeLists,omitempty"`
}

// Losses counts how often in a row an object was deleted right after its creation.
type Losses struct {
	Count int `json:"count"`
	// RetryAt is set while the object is absent. It is not created before then.
	RetryAt time.Time `json:"retryAt,omitzero"`
}

// Health is a verdict on a target. It is shared and must not be changed.
type Health struct {
	Verdict managed.Health `json:"verdict"`
	Message string         `json:"message,omitempty"`
	// Rule is a hash of the check that gave the verdict. It is empty for kstatus.
	Rule string `json:"rule,omitempty"`
	// ResourceVersion and Generation are those of the object that was judged. The first is empty if none was read.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	Generation      int64  `json:"generation,omitempty"`
	// EarlierStatus is a hash of the object's status, for as long as that is the one from before our last write.
	EarlierStatus string `json:"earlierStatus,omitempty"`
}

// Unread returns the verdict that follows h, which may be nil, if the object cannot be read.
func (h *Health) Unread(message string) *Health {
	next := Health{Verdict: managed.HealthProgressing, Message: message}
	if h != nil {
		next.Generation, next.EarlierStatus = h.Generation, h.EarlierStatus
	}
	return &next
}

// Stage is the step at which an entry failed.
type Stage string

// The stages.
const (
	Applying Stage = "Applying"
	Pruning  Stage = "Pruning"
)

// Failure is the outcome of an entry's last attempt. It is zero after a success.
type Failure struct {
	Stage Stage  `json:"stage"`
	Cause string `json:"cause"`
	// Unserved is set if the cause is a kind that the cluster does not serve.
	Unserved bool `json:"unserved,omitempty"`
	// Lingering is set if the cause is only that a finalizer still holds the deleted object.
	Lingering bool `json:"lingering,omitempty"`
}

// Entry is one field manager of one parent on one target.
type Entry struct {
	Target      Target      `json:"target"`
	Version     string      `json:"version"`
	Parent      Parent      `json:"parent"`
	Manager     string      `json:"manager"`
	Destination Destination `json:"destination,omitzero"`
	Origin      string      `json:"origin,omitempty"`

	State   State   `json:"state"`
	Skipped bool    `json:"skipped,omitempty"`
	Failure Failure `json:"failure,omitzero"`

	// Identity is the username that last wrote, or empty for the server itself.
	Identity string    `json:"identity,omitempty"`
	UID      types.UID `json:"uid,omitempty"`
	Created  bool      `json:"created,omitempty"`
	Policy   Policy    `json:"policy,omitzero"`
	// MemberOf is the Tenant that the target's namespace was in at the last write.
	MemberOf string `json:"memberOf,omitempty"`
	// Since is when the claim began, and Until when a permit's claim ends.
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	LastApply time.Time `json:"lastApply,omitzero"`

	// Content is a hash of what was last applied. It is empty while it is unknown whether a write landed.
	Content string `json:"content,omitempty"`
	// Fields hashes the field set that the manager owned after that apply.
	Fields string `json:"fields,omitempty"`
	// Written is a hash of the content that was written under the policy Once. Unlike Content, it outlives a restore and a change of parent.
	Written string `json:"written,omitempty"`
	// Added holds hashes of the entries that the claim has put in merged lists.
	Added Packed[fields.Added] `json:"added,omitempty"`
	// Losses is zero unless something keeps deleting the object.
	Losses Losses `json:"losses,omitzero"`
	// ResourceVersion is the target's after the claim's last write.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Formerly is the previous name of Manager, until the object's managedFields have been renamed too.
	Formerly string `json:"formerly,omitempty"`
	// Gone is set once the object that was written under the policy Once has been deleted.
	Gone bool `json:"gone,omitempty"`
	// Recovered is set on a claim that was lost with the store and rebuilt from a permit's receipt.
	Recovered bool `json:"recovered,omitempty"`
	// FromCapsule is set if the parent has taken the place of a replication of Capsule's.
	FromCapsule bool `json:"fromCapsule,omitempty"`
	// PruneHeld is set while the target's deletion waits for confirmation.
	PruneHeld bool `json:"pruneHeld,omitempty"`
	// Superseded is set on a binding that was dropped by the same change that added another, which then failed.
	Superseded bool `json:"superseded,omitempty"`

	// Health is nil unless the parent asks for verdicts. It means nothing while the entry is failing.
	Health *Health `json:"health,omitempty"`

	// Alias is set if Target or Version holds a Secret's value. It is stored and shown in their place.
	Alias unique.Handle[Alias] `json:"-"`
	// Digest is set with Alias. It is a salted hash of the real target, by which that is found again.
	Digest string `json:"digest,omitempty"`
}

// ID identifies an entry.
type ID struct {
	Target  Target
	Parent  types.UID
	Manager string
}

// ID is the entry's identity.
func (e *Entry) ID() ID { return ID{Target: e.Target, Parent: e.Parent.UID, Manager: e.Manager} }

// Kind is the target's kind, in the API version that it was written in.
func (e *Entry) Kind() schema.GroupVersionKind { return e.Target.GroupKind().WithVersion(e.Version) }

// Claims reports whether the entry has, or may have, written to its target.
func (e *Entry) Claims() bool { return e.State != Listed }

// Failed reports whether the entry's last attempt failed.
func (e *Entry) Failed() bool { return e.Failure.Stage != "" }

// Unhealthy reports whether the target was applied, and its verdict is not Healthy.
func (e *Entry) Unhealthy() bool {
	return e.Health != nil && e.Health.Verdict != managed.Healthy && !e.Failed() && !e.PruneHeld
}

// NeedsRetry reports whether the entry's last attempt failed, or its target could not be read for a verdict.
func (e *Entry) NeedsRetry() bool {
	return e.Failed() || e.Unhealthy() && e.Health.ResourceVersion == ""
}

// shareText saves memory, since the entries of a parent repeat most of their text. It first tries that of like, which may be nil.
func (e *Entry) shareText(like *Entry) {
	known := cmp.Or(like, &Entry{}).repeatedText()
	for i, text := range e.repeatedText() {
		if *text == *known[i] {
			*text = *known[i]
		} else {
			*text = unique.Make(*text).Value()
		}
	}
}

func (e *Entry) repeatedText() [18]*string {
	return [...]*string{
		&e.Target.Group, &e.Target.Kind, &e.Target.Namespace, &e.Target.Name, &e.Version, &e.Origin, (*string)(&e.State),
		&e.Parent.Kind, &e.Parent.Namespace, &e.Parent.Name, (*string)(&e.Parent.UID), (*string)(&e.Parent.Family),
		&e.Destination.Tenant, &e.Destination.Namespace, &e.Identity, &e.MemberOf, &e.Content, &e.Fields,
	}
}

// key orders entries by target. Names come from users, so every part is escaped.
func (id ID) key() string {
	parts := []string{id.Target.Group, id.Target.Kind, id.Target.Namespace, id.Target.Name, string(id.Parent), id.Manager}
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return strings.Join(parts, "/")
}

func parseKey(key string) (id ID, err error) {
	fields := []*string{&id.Target.Group, &id.Target.Kind, &id.Target.Namespace, &id.Target.Name, (*string)(&id.Parent), &id.Manager}
	parts := strings.Split(key, "/")
	if len(parts) != len(fields) {
		return id, fmt.Errorf("%q is not the key of a ledger entry", key)
	}
	for i, part := range parts {
		if *fields[i], err = url.PathUnescape(part); err != nil {
			return id, fmt.Errorf("read the key %q: %w", key, err)
		}
	}
	return id, nil
}
