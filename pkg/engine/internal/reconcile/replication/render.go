package replication

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// followUp is how soon a destination is rendered again after it has created an object that its own context reads.
const followUp = 100 * time.Millisecond

// readFunc is the Read method of a load.Session.
type readFunc func(context.Context, load.Request) (*load.Result, []load.Absence, error)

// renderer renders one destination from the cluster, and notes what it has read.
type renderer struct {
	plan *plan
	it   *replica.Iteration
	// lease holds the memory of what was rendered, until the caller releases it.
	lease *fair.Lease
	read  readFunc
	// fresh reads the context anew, because the last read is known to be out of date.
	fresh bool

	rendering apply.Rendering
	queries   []load.Query
	// loaded is the context of the blocks that have generators.
	loaded map[*capsule.ResourceBlock][]*load.Result
	// spared holds the starts of the origins whose dropped objects stay, for the time in sparedFor.
	spared    []string
	sparedFor time.Duration
	// recheck is when to render again even if nothing changes, or zero.
	recheck time.Duration
}

func (p *plan) renderer(it *replica.Iteration, read readFunc) *renderer {
	return &renderer{plan: p, it: it, lease: p.reconciler.Rendering.Lease(), read: read}
}

func (w *renderer) render(ctx context.Context, again bool) (apply.Rendering, error) {
	var objects []replica.Object
	err := w.lease.Render(ctx, func(ctx context.Context) (err error) {
		*w = renderer{plan: w.plan, it: w.it, lease: w.lease, read: w.read, fresh: again, loaded: map[*capsule.ResourceBlock][]*load.Result{}}
		objects, err = w.plan.Render(ctx, w.it, w)
		return err
	})
	if err != nil {
		return apply.Rendering{}, err
	}
	words := map[*capsule.Generator]sets.Set[string]{}
	names := map[*capsule.Generator]*redact.Names{}
	for _, rendered := range objects {
		object := apply.Object{
			Content:   rendered.Content,
			Origin:    rendered.Origin,
			Manager:   marks.ReplicationManager(w.plan.managerPrefix, w.it.Namespace, w.it.Tenant, rendered.Origin),
			Policy:    ledger.PolicyOf(rendered.Block.Policy),
			Condition: rendered.Condition,
			Health:    w.plan.health.For(kinds.Of(rendered.Content).GroupKind()),
			Secrets:   rendered.Secrets,
		}
		if generator := rendered.Generator; generator != nil {
			if len(object.Secrets) > 0 && words[generator] == nil {
				words[generator] = redact.WordsOf(generator.Template)
				names[generator] = redact.NewNames(object.Secrets, generator.Template, w.it.Namespace, w.it.Tenant)
			}
			object.Names = names[generator]
			object.Secrets = redact.WithSpilledKeys(object.Secrets, object.Content.Object, words[generator])
			object.Basis = basisOf(object.Content, w.loaded[rendered.Block])
		}
		w.rendering.Objects = append(w.rendering.Objects, object)
	}
	if slices.ContainsFunc(w.rendering.Objects, w.awaited) {
		w.recheckWithin(followUp)
	}
	return w.rendering, nil
}

// awaited reports whether an object is about to be created, and another block's
// context looks for it. A replication's own writes do not wake it, so that block
// would otherwise never see the object.
func (w *renderer) awaited(object apply.Object) bool {
	if object.Basis != nil || !w.lookedFor(object.Content) {
		return false
	}
	target := apply.TargetOf(object.Content)
	// A cluster-scoped target is listed without the namespace that it still has here.
	unplaced := ledger.Target{Group: target.Group, Kind: target.Kind, Name: target.Name}
	return !w.lists(target) && !w.lists(unplaced) && !w.plan.reconciler.Directory.Cordoned(target.Namespace)
}

func (w *renderer) lookedFor(content *unstructured.Unstructured) bool {
	for _, loaded := range w.loaded {
		if basisOf(content, loaded) != nil {
			return true
		}
	}
	return false
}

// lists reports whether the replication has an item for a target.
func (w *renderer) lists(target ledger.Target) bool {
	entries := w.plan.reconciler.Ledger.OnTarget(target)
	return slices.ContainsFunc(entries, func(entry *ledger.Entry) bool { return entry.Parent.UID == w.plan.object.UID })
}

func (w *renderer) recheckWithin(delay time.Duration) {
	w.recheck = min(cmp.Or(w.recheck, delay), delay)
}

// basisOf returns a check that a target is unchanged since the context read it. It
// returns nil unless the context read, or looked for, the object that is being rendered.
func basisOf(content *unstructured.Unstructured, loaded []*load.Result) func(metav1.Object) bool {
	kind := kinds.Of(content).GroupKind()
	name := types.NamespacedName{Namespace: content.GetNamespace(), Name: content.GetName()}
	covering := slices.DeleteFunc(slices.Clone(loaded), func(result *load.Result) bool { return !result.Covers(kind, name) })
	if len(covering) == 0 {
		return nil
	}
	return func(live metav1.Object) bool {
		return !slices.ContainsFunc(covering, func(result *load.Result) bool { return !result.Current(name, live) })
	}
}
