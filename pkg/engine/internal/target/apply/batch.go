package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/model/text"
	"github.com/tenure-k8s/tenure/pkg/engine/clean"
	"github.com/tenure-k8s/tenure/pkg/engine/expr"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/fields"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/health"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
)

var errNoNamespace = errors.New("the kind is namespaced, and the object names no namespace")

// Object is one object that a parent wants in the cluster.
type Object struct {
	// Content is changed by the Applier, so it must not be shared.
	Content *unstructured.Unstructured
	// Origin says which part of the parent's spec produced the object.
	Origin  string
	Manager string
	Policy  ledger.Policy
	// Condition is nil if the policy has none.
	Condition *expr.Condition
	// Health is nil if the object is not to be judged.
	Health *health.Rule
	// Basis is set if Content was rendered from the target itself. It reports
	// whether the live target, nil if absent, is still the one that was read.
	Basis func(live metav1.Object) bool
	// Secrets are those that went into Content. Messages hide their values.
	Secrets []*unstructured.Unstructured
	// Names, if set, keeps their values out of the name under which the target is stored and shown.
	Names *redact.Names
}

// Rendering is all that a parent wants in one destination.
type Rendering struct {
	Objects []Object
	// Kept are targets whose claims stay as they are, although no object names them.
	Kept []ledger.Target
}

// Batch is the work for one destination of one parent.
type Batch struct {
	Parent      Parent
	Destination ledger.Destination
	// Render is called a second time, with again set, if a target changed after
	// a condition or a template had read it.
	Render func(ctx context.Context, again bool) (Rendering, error)
	// Retired, if set, reports whether the parent no longer selects a slot. This
	// batch may then take over that slot's claims on its own targets.
	Retired func(ledger.Slot) bool
	// Frozen, if set, reports whether nothing may be applied or pruned in a namespace.
	Frozen func(namespace string) bool
	// NamespacedOnly refuses the whole batch if it holds a cluster-scoped kind.
	NamespacedOnly bool
	// Crowded, if set, reports whether the parent has so many writes under way that the next will wait for its turn anyway.
	Crowded func() bool
}

func (b Batch) frozen(target ledger.Target) bool {
	return b.Frozen != nil && b.Frozen(target.Namespace)
}

func (a *Applier) newWrite(batch Batch, object Object, resource kinds.Resource, problem error) *write {
	parent, content := batch.Parent, object.Content
	target := TargetOf(content)
	cleanErr := clean.Target(content, parent.Family)
	var tenant string
	if a.MemberOf != nil {
		tenant = a.MemberOf(target.Namespace)
	}
	if tenant != "" && cleanErr == nil {
		cleanErr = clean.InTenant(content)
	}
	encoded, encodeErr := json.Marshal(content.Object)
	if object.Policy.Ignore != "" && encodeErr == nil {
		// A new value for an ignored field is no reason to write.
		encoded, encodeErr = json.Marshal(fields.Without(content.Object, object.Policy.Ignore.Unpack()))
	}
	endpoint, clientErr := a.endpoint(parent.Identity, resource, target)
	endpoint.answers = detail(object.Health.ReadsContent())
	a.Ledger.Resolve(target, content.GroupVersionKind().Version)
	w := &write{
		capsule:  plan.Capsule{Beside: a.BesideCapsule, Moved: parent.FromCapsule},
		applier:  a,
		object:   object,
		endpoint: endpoint,
		crowded:  batch.Crowded,
		problem:  cmp.Or(problem, cleanErr, encodeErr, clientErr),
		wanted: ledger.Entry{
			Target: target, Version: kinds.Of(content).Version, Parent: parent.Parent, Manager: object.Manager,
			Destination: batch.Destination, Origin: object.Origin, State: ledger.Held,
			Identity: parent.Identity, Policy: object.Policy, Until: parent.Until.UTC(), MemberOf: tenant,
			// The content may be a weak password, so the hash is salted with the parent's UID.
			Content: watch.Hash(append(encoded, parent.UID...)),
		},
	}
	if a.usesBesideManager(parent, target) {
		w.wanted.Manager = plan.BesideManager(&w.wanted)
	}
	if object.Policy.Once {
		w.wanted.Written = watch.Hash(append(encoded, target.Mark()...))
	}
	if object.Names != nil {
		w.wanted.SetAlias(aliasOf(content, object.Names))
		w.endpoint.shown = w.wanted.Shown().Target
	}
	return w
}

// TargetOf identifies an object. It cuts parts that are too long for any real
// object, so that a faulty one can still be listed with its failure.
func TargetOf(object *unstructured.Unstructured) ledger.Target {
	const limit = 512
	kind := kinds.Of(object)
	return ledger.Target{
		Group: text.Truncate(kind.Group, limit), Kind: text.Truncate(kind.Kind, limit),
		Namespace: text.Truncate(object.GetNamespace(), limit), Name: text.Truncate(object.GetName(), limit),
	}
}
