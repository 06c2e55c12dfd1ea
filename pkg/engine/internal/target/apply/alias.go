package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/watch"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
)

const resolveRetry = 5 * time.Second

var errUnresolved = errors.New("the object's name holds a Secret's value, and the server has not yet found it again by listing its kind")

// aliasOf masks an object's identity. It does so before TargetOf cuts a long value in two.
func aliasOf(object *unstructured.Unstructured, names *redact.Names) ledger.Alias {
	masked := &unstructured.Unstructured{}
	masked.SetAPIVersion(names.Hide(object.GetAPIVersion()))
	masked.SetKind(names.Hide(object.GetKind()))
	masked.SetNamespace(names.Hide(object.GetNamespace()))
	masked.SetName(names.Hide(object.GetName()))
	return ledger.Alias{Target: TargetOf(masked), Version: kinds.Of(masked).Version}
}

// ResolveAliases finds the real targets of all entries that were stored under an
// alias. It returns when that is done or ctx ends. No other work needs to wait for it.
func (a *Applier) ResolveAliases(ctx context.Context) {
	var group wait.Group
	for kind, entries := range byAliasKind(a.Ledger.Unresolved()) {
		group.Start(func() {
			// This fails only when ctx ends.
			_ = wait.PollUntilContextCancel(ctx, resolveRetry, true, func(ctx context.Context) (bool, error) {
				err := a.resolveKind(ctx, kind, entries)
				if err != nil && ctx.Err() == nil {
					klog.FromContext(ctx).Error(err, "Targets with masked names could not be listed", "kind", kind.Kind)
				}
				return err == nil, nil
			})
		})
	}
	group.Wait()
}

// ResolveAliasesOf makes one attempt at some entries, for a preview. Those that it fails on stay unresolved.
func (a *Applier) ResolveAliasesOf(ctx context.Context, entries []*ledger.Entry) {
	for kind, entries := range byAliasKind(entries) {
		// The preview reports an unresolved entry if it matters.
		_ = a.resolveKind(ctx, kind, entries)
	}
}

func byAliasKind(entries []*ledger.Entry) map[schema.GroupVersionKind][]*ledger.Entry {
	grouped := map[schema.GroupVersionKind][]*ledger.Entry{}
	for _, entry := range entries {
		if entry.Unresolved() {
			grouped[entry.Shown().Kind()] = append(grouped[entry.Shown().Kind()], entry)
		}
	}
	return grouped
}

// resolveKind lists a kind, and then drops those of its entries that matched no object.
func (a *Applier) resolveKind(ctx context.Context, kind schema.GroupVersionKind, entries []*ledger.Entry) error {
	// A pass resolves the targets that it renders, and only claims are worth a list.
	if slices.ContainsFunc(entries, func(entry *ledger.Entry) bool { return entry.Claims() && a.Ledger.Get(entry.ID()) != nil }) {
		resources, err := a.resourcesBehind(ctx, kind)
		for _, resource := range resources {
			_, listErr := a.Cluster.List(ctx, watch.Scope{Resource: resource.GroupVersionResource}, func(object *metav1.PartialObjectMetadata) {
				found := resource.Recorded()
				a.Ledger.Resolve(ledger.Target{Group: found.Group, Kind: found.Kind, Namespace: object.Namespace, Name: object.Name}, found.Version)
			})
			err = errors.Join(err, listErr)
		}
		if err != nil {
			return err
		}
	}
	for _, entry := range entries {
		// An entry that has been resolved has another ID, so this leaves it alone.
		a.Ledger.Delete(entry.ID())
		if wake := a.wakers[entry.Parent.Family]; wake != nil {
			wake(entry.Parent, entry.Destination.Slot())
		}
	}
	return nil
}

// resourcesBehind returns the resources that a kind may stand for, since the kind itself may be masked.
func (a *Applier) resourcesBehind(ctx context.Context, kind schema.GroupVersionKind) ([]kinds.Resource, error) {
	resource, err := a.Kinds.ResolveAnyVersion(ctx, kind)
	if err == nil {
		return []kinds.Resource{resource}, nil
	} else if !kinds.IsNotServed(err) {
		return nil, err
	}
	resources, err := a.Kinds.ListableIn(ctx, func(gv schema.GroupVersion) bool {
		return redact.MayHide(kind.Group, gv.Group) || redact.MayHide(kind.GroupVersion().String(), gv.String())
	})
	return slices.DeleteFunc(resources, func(r kinds.Resource) bool { return !redact.MayHide(kind.Kind, r.Kind) }), err
}
