package tenant

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	// objectsOwner takes turns of its own, so that requests which hang leave room for those of bindings.
	objectsOwner = "tenancy objects"

	// The first bindings of a namespace that is younger than newNamespaceAge wait up to headStart for its objects.
	newNamespaceAge = time.Minute
	headStart       = time.Second
	headStartPoll   = 5 * time.Millisecond
)

// objects is the state of the work on quotas, limit ranges and network policies. That work has its own queue, so
// that it never holds up the removal of a binding.
type objects struct {
	// queue holds namespaces.
	queue *loop.Queue[string]
	// outcomes maps a namespace to the outcome of its last sync.
	outcomes sync.Map
}

type outcome struct {
	version specVersion
	failure string
}

// requestObjects queues the work on a namespace's objects, and returns how that last ended. pending is set until
// it has been tried for this spec. tenant is nil if the namespace belongs to no Tenant.
func (r *Reconciler) requestObjects(ctx context.Context, name string, tenant *capsule.Tenant) (pending bool, err error) {
	listed := tenant != nil && slices.ContainsFunc(ruleHoldings, func(h holding) bool { return len(h.Items(r.validTenants.get(tenant))) > 0 })
	if !listed && !slices.ContainsFunc(ruleHoldings, func(h holding) bool { return len(r.held(h, name)) > 0 }) {
		// If a sync for an earlier spec is still writing, its outcome queues the namespace again.
		r.objects.outcomes.Delete(name)
		return false, nil
	}
	r.objects.queue.Add(name)
	tried := func(context.Context) (bool, error) {
		return tenant == nil || r.objects.outcome(name).version == versionOf(tenant), nil
	}
	if namespace := r.Directory.Namespace(name); listed && namespace != nil && !r.boundFor(tenant.Name, name) &&
		r.Clock.Since(namespace.CreationTimestamp.Time) < newNamespaceAge {
		_ = wait.PollUntilContextTimeout(ctx, headStartPoll, headStart, true, tried) // The bindings go ahead either way.
	}
	done, _ := tried(ctx)
	if failure := r.objects.outcome(name).failure; failure != "" {
		err = errors.New(failure)
	}
	return !done, err
}

func (o *objects) outcome(namespace string) outcome {
	value, _ := o.outcomes.Load(namespace)
	last, _ := value.(outcome)
	return last
}

// syncObjects gives a namespace the objects of its Tenant, and no others. The namespace's own sync reports a
// failure, and asks again with backoff.
func (r *Reconciler) syncObjects(ctx context.Context, name string) error {
	ctx = fair.NewContext(ctx, fair.Share{Owner: objectsOwner, Lane: r.Directory.OwnerOf(name)})
	var next outcome
	// The rules hold for the last Pods of a terminating namespace. Kubernetes deletes the objects.
	if namespace := r.Directory.Namespace(name); namespace == nil || namespace.DeletionTimestamp == nil {
		var spec *validSpec
		if tenant := r.Directory.TenantOf(name); tenant != nil {
			spec, next.version = r.validTenants.spec(tenant), versionOf(tenant)
		}
		var errs []error
		for _, h := range ruleHoldings {
			if err := r.syncHolding(ctx, h, name, spec); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", h.Field, err))
			}
		}
		if err := errors.Join(errs...); err != nil {
			next.failure = err.Error()
		}
	}
	if next == r.objects.outcome(name) {
		return nil
	}
	r.objects.outcomes.Store(name, next)
	r.backlog.Add(name)
	return nil
}

func (r *Reconciler) syncHolding(ctx context.Context, h holding, namespace string, spec *validSpec) error {
	if spec == nil {
		return r.release(ctx, h, namespace, "")
	}
	if r.RulesOnlyWarn || spec.invalid(h.Field) {
		// What the Tenant has there stays as it is.
		return r.release(ctx, h, namespace, spec.Name)
	}
	var usage tenantspec.Usage
	if h.ObjectKind == tenantspec.ResourceQuotas {
		usage = r.usageFor(spec, namespace)
	}
	contents, err := tenantspec.Objects(spec.Tenant, h.ObjectKind, namespace, usage)
	if err != nil {
		return err
	}
	list := make([]wanted, len(contents))
	for i, item := range h.Items(spec.Tenant) {
		list[i] = wanted{contents[i], strconv.Itoa(i), watch.Hash(item.Raw)}
	}
	p := placement{holding: h, tenant: spec.Name, namespace: namespace}
	if err := r.inherit(ctx, p, spec.Tenant, list); err != nil {
		return err
	}
	if h.ObjectKind == tenantspec.NetworkPolicies {
		if copies := bridges(spec.Name, list, r.held(h, namespace)); len(copies) > 0 {
			if _, err := r.keep(ctx, p, copies); err != nil {
				return err
			}
		}
	}
	// While an object fails, one that is no longer wanted may be all that holds its rule.
	drops, err := r.keep(ctx, p, list)
	if err != nil {
		return err
	}
	r.Applier.Prune(ctx, h.parent(spec.Name), drops)
	return failureOf(r.held(h, namespace))
}

// bridges returns temporary copies of the NetworkPolicies that are about to be written, if that takes several
// writes and overwrites a policy. Names follow positions in the list, so a default-deny that moves could
// otherwise be absent between two writes. The copies are pruned once the whole list is in place.
func bridges(tenant string, list []wanted, held []*ledger.Entry) []wanted {
	held = slices.DeleteFunc(slices.Clone(held), func(entry *ledger.Entry) bool { return !entry.Claims() || entry.Parent.Name != tenant })
	var copies []wanted
	overwrites := false
	for _, object := range list {
		if i := slices.IndexFunc(held, func(entry *ledger.Entry) bool { return entry.Origin == object.origin() }); i >= 0 {
			held = slices.Delete(held, i, i+1)
			continue
		}
		overwrites = overwrites || slices.ContainsFunc(held, func(entry *ledger.Entry) bool {
			return keyOf(entry) == object.key || entry.Target.Name == object.GetName()
		})
		bridge := wanted{object.DeepCopy(), "moving-" + object.key + "-" + object.version, ""}
		bridge.SetName(fmt.Sprintf("%s-moving-%.4x", object.GetName(), object.version))
		bridge.SetLabels(nil)
		copies = append(copies, bridge)
	}
	if !overwrites || len(copies) == 1 {
		// A single write needs no bridge. What it replaces is no longer wanted, and pruning comes after it.
		return nil
	}
	return copies
}
