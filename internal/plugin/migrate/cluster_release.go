package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"

	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// quietPeriod is the time that a controller gets to show that it still runs.
const quietPeriod = 2 * time.Second

// ruleAnnotations are those in which Capsule shows a Tenant's rules on its namespaces. Each also has a form
// that ends in -regexp. Tenure does not keep them, so they would go out of date.
var ruleAnnotations = []string{"ingress-classes", "storage-classes", "allowed-registries", "forbidden-namespace-labels", "forbidden-namespace-annotations"}

// claimMetadata marks what Capsule put on each namespace as the Tenant's. The engine then changes and removes
// it as it does its own.
func (t *takeover) claimMetadata(ctx context.Context) error {
	if err := t.save(ctx); err != nil {
		return err
	}
	for _, tenant := range t.export.of(tenantKind) {
		rules := decode(&verdict{}, tenant, validation.Tenant)
		if rules == nil {
			return fmt.Errorf("%s cannot be read", describe(tenant))
		}
		if err := each(ctx, tenantStatus(tenant).Spaces, func(ctx context.Context, space capsule.Space) error {
			patch, err := json.Marshal(map[string]any{"metadata": namespaceClaim(space, rules)})
			if err == nil {
				_, err = t.Kube.CoreV1().Namespaces().Patch(ctx, space.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			}
			if ignoreNotFound(err) != nil {
				return fmt.Errorf("mark the metadata of namespace %s: %w", space.Name, err)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// metadataPatch is a merge patch of labels and annotations, in which nil removes a key.
type metadataPatch struct {
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations"`
}

func namespaceClaim(space capsule.Space, tenant *capsule.Tenant) metadataPatch {
	patch := metadataPatch{Annotations: map[string]*string{}}
	for _, name := range ruleAnnotations {
		patch.Annotations[capsule.GroupName+"/"+name], patch.Annotations[capsule.GroupName+"/"+name+"-regexp"] = nil, nil
	}
	if given := space.Metadata; given != nil {
		for mark, entries := range map[string]map[string]string{tenantspec.LabelMarks.Kept: given.Labels, tenantspec.AnnotationMarks.Kept: given.Annotations} {
			if len(entries) > 0 {
				patch.Annotations[mark] = new(strings.Join(slices.Sorted(maps.Keys(entries)), ","))
			}
		}
	}
	// Owners can patch their namespaces again once Tenure has changed its name, which is before it has their Tenant.
	// An error would concern only what the Tenant gives, and not what it forbids.
	wanted, _ := tenantspec.NamespaceMetadata(tenant, &metav1.ObjectMeta{Name: space.Name}, false)
	for _, names := range []tenantspec.MetadataMarks{tenantspec.LabelMarks, tenantspec.AnnotationMarks} {
		for _, mark := range []string{names.Forbidden, names.ForbiddenRegex, names.Required, tenantspec.ManagedOnlyMark} {
			if value := wanted.Annotations[mark]; value != "" {
				patch.Annotations[mark] = &value
			}
		}
	}
	if tenant.Spec.Cordoned {
		// The engine sets the label again. It would never remove one that somebody else had set.
		patch.Labels = map[string]*string{capsule.CordonedLabel: nil}
	}
	return patch
}

// ownable returns the resources whose objects the garbage collector could delete with one of Capsule's.
// A group that cannot be discovered is an error, since it may hold some.
func (t *takeover) ownable() (resources []schema.GroupVersionResource, err error) {
	lists, err := t.Kube.Discovery().ServerPreferredResources()
	if err != nil {
		return nil, fmt.Errorf("every kind must be searched for owner references: %w", err)
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists) {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return nil, err
		}
		for _, resource := range list.APIResources {
			// Events are served in two groups.
			if gv.Group != "events.k8s.io" {
				resources = append(resources, gv.WithResource(resource.Name))
			}
		}
	}
	return resources, nil
}

// amendAll sets a field of the metadata of each object for which next returns true, and counts those objects.
func (t *takeover) amendAll(ctx context.Context, resource schema.GroupVersionResource, field string, next func(metav1.Object) (any, bool)) (count int, err error) {
	client := t.Metadata.Resource(resource)
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	})
	var found []*metav1.PartialObjectMetadata
	err = pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		listed := item.(*metav1.PartialObjectMetadata)
		if _, needed := next(listed); needed {
			listed.ManagedFields, listed.Annotations = nil, nil
			found = append(found, listed)
		}
		return nil
	})
	if count = len(found); err == nil {
		err = each(ctx, found, func(ctx context.Context, listed *metav1.PartialObjectMetadata) error {
			if err := amend(ctx, client.Namespace(listed.Namespace), listed, field, next); ignoreNotFound(err) != nil {
				return fmt.Errorf("%s: %w", strings.TrimPrefix(listed.Namespace+"/"+listed.Name, "/"), err)
			}
			return nil
		})
	}
	if ignoreNotFound(err) != nil {
		return count, fmt.Errorf("remove the %s of %s: %w", field, resource.GroupResource(), err)
	}
	return count, nil
}

// amend reads the object again only if it has changed since it was listed.
func amend(ctx context.Context, objects metadata.ResourceInterface, listed *metav1.PartialObjectMetadata, field string, next func(metav1.Object) (any, bool)) error {
	live := listed
	return retry.RetryOnConflict(retry.DefaultBackoff, func() (err error) {
		if live == nil {
			if live, err = objects.Get(ctx, listed.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		value, _ := next(live)
		patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": live.ResourceVersion, field: value}})
		if live = nil; err == nil {
			_, err = objects.Patch(ctx, listed.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return err
	})
}

// disown removes the owner references to Capsule's kinds. It returns after a whole search that has found none.
func (t *takeover) disown(ctx context.Context) error {
	for {
		resources, err := t.ownable()
		if err != nil {
			return err
		}
		total := 0
		for _, resource := range resources {
			count, err := t.amendAll(ctx, resource, "ownerReferences", func(object metav1.Object) (any, bool) {
				kept := slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), t.export.defines)
				return kept, len(kept) < len(object.GetOwnerReferences())
			})
			if err != nil {
				return err
			}
			total += count
		}
		if total == 0 {
			return nil
		}
	}
}

func (t *takeover) removeFinalizers(ctx context.Context, definitions []definition) error {
	for _, d := range definitions {
		if _, err := t.amendAll(ctx, d.resource, "finalizers", func(o metav1.Object) (any, bool) { return nil, len(o.GetFinalizers()) > 0 }); err != nil {
			return err
		}
	}
	return nil
}

func (t *takeover) removeDefinitions(ctx context.Context) error {
	if err := t.requireStopped(ctx); err != nil {
		return err
	}
	definitions, err := t.definitions(ctx)
	if err != nil {
		return err
	}
	// The references go first: an object that is being deleted vanishes with its finalizer, and takes its dependents along.
	for _, prepare := range []func(context.Context) error{
		t.disown, func(ctx context.Context) error { return t.removeFinalizers(ctx, definitions) }, t.disown,
		t.awaitQuiet, t.save, t.recheck, t.seal, t.requireStopped,
	} {
		if err := prepare(ctx); err != nil {
			return err
		}
	}
	for _, d := range definitions {
		if err := t.Dynamic.Resource(crds).Delete(ctx, d.name(), *metav1.NewPreconditionDeleteOptions(string(d.uid))); ignoreNotFound(err) != nil {
			return fmt.Errorf("delete the CRD %s: %w", d.name(), err)
		}
	}
	return until(ctx, func() error {
		left, err := t.definitions(ctx)
		if err != nil || len(left) == 0 {
			return err
		}
		names := sets.New[string]()
		for _, d := range left {
			names.Insert(d.name())
		}
		return errors.Join(fmt.Errorf("these CRDs are still there: %s", some(sets.List(names), ", ")), t.removeFinalizers(ctx, left))
	})
}

// awaitQuiet finds a controller that runs with no Deployment or Lease that we know. It would put the
// finalizers of Tenants back.
func (t *takeover) awaitQuiet(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(quietPeriod):
	}
	tenants, err := t.Metadata.Resource(capsule.SchemeGroupVersion.WithResource("tenants")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	for _, tenant := range tenants.Items {
		if len(tenant.Finalizers) > 0 {
			return fmt.Errorf("something has put the finalizer %s back on Tenant %s, so Capsule may be running: stop it", tenant.Finalizers[0], tenant.Name)
		}
	}
	return nil
}

// recheck judges the final export, which may hold what was written since the plan was made.
func (t *takeover) recheck(ctx context.Context) error {
	v := t.export.judge()
	if t.accept {
		v.losses = nil
	}
	return errors.Join(t.checkNames(ctx, v), v.refusal())
}
