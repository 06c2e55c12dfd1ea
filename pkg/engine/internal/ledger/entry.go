// Package ledger records, in etcd, what the engine has written or is about to
// write. It holds identities, policies and hashes, never content.
package ledger

import (
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/marks"
)

// The JSON form of the types in this file is the stored format. Later releases
// must read it, so fields are only ever added.

// Target identifies a cluster object. The version is no part of that.
type Target struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// GroupKind is the target's kind.
func (t Target) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: t.Group, Kind: t.Kind}
}

// Mark is the value of the annotation that ties marks to this target.
func (t Target) Mark() string { return marks.TargetValue(t.GroupKind(), t.Namespace, t.Name) }

func (t Target) String() string { return describe(t.Kind, t.Namespace, t.Name) }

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

func (p Parent) String() string { return describe(p.Kind, p.Namespace, p.Name) }

func describe(kind, namespace, name string) string {
	if namespace == "" {
		return kind + " " + name
	}
	return kind + " " + namespace + "/" + name
}

// Destination is what an object was rendered for.
type Destination struct {
	Tenant    string `json:"tenant,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// Slot identifies a destination within its parent. A namespace keeps its slot
// when it moves to another Tenant, so that its claims are handed over.
type Slot Destination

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
	// Since orders the claims on a target.
	Since     time.Time `json:"since,omitzero"`
	Until     time.Time `json:"until,omitzero"`
	LastApply time.Time `json:"lastApply,omitzero"`

	// Content hashes what was last applied. It is empty while a write is in doubt.
	Content string `json:"content,omitempty"`
	// Fields hashes the field set that the manager owned after that apply.
	Fields string `json:"fields,omitempty"`
	// ResourceVersion is the target's after the claim's last write.
	ResourceVersion string `json:"resourceVersion,omitempty"`
	// Formerly names a manager whose fields have yet to be handed to this one.
	Formerly string `json:"formerly,omitempty"`
	// Recovered is set on a claim that the store had lost, and a permit's receipt brought back.
	Recovered bool `json:"recovered,omitempty"`
}

// ID identifies an entry.
type ID struct {
	Target  Target
	Parent  types.UID
	Manager string
}

// ID is the entry's identity.
func (e *Entry) ID() ID { return ID{Target: e.Target, Parent: e.Parent.UID, Manager: e.Manager} }

// Claims reports whether the entry has, or may have, written to its target.
func (e *Entry) Claims() bool { return e.State != Listed }

// Failed reports whether the entry's last attempt failed.
func (e *Entry) Failed() bool { return e.Failure.Stage != "" }

// key orders entries by target. Every part is escaped, as names are users' text.
func (id ID) key() string {
	parts := []string{id.Target.Group, id.Target.Kind, id.Target.Namespace, id.Target.Name, string(id.Parent), id.Manager}
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return strings.Join(parts, "/")
}
