package uninstall

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	addonsalpha "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

var secrets = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}

// obligations says what would never be put right without the server. The
// cluster is searched even if the server answers, since its store may be a new one.
func (u *uninstaller) obligations(ctx context.Context) ([]string, error) {
	registered, err := u.find(ctx, apiServices, registration.Owned)
	if err != nil {
		return nil, err
	}
	ours := func(gv schema.GroupVersion) bool {
		return slices.ContainsFunc(registered, func(s metav1.PartialObjectMetadata) bool { return s.Name == gv.Version+"."+gv.Group })
	}
	own := ownNames(registered)
	ask := func(gv schema.GroupVersion, list func(context.Context) ([]string, error)) []string {
		if gv = own.Of(gv); !ours(gv) {
			return nil
		}
		reasons, err := list(ctx)
		if err != nil {
			u.say("Judging by the cluster's marks and journals alone, since %s does not answer: %v", gv, err)
		}
		return reasons
	}
	return slices.Concat(
		ask(addons.SchemeGroupVersion, u.activePermits),
		ask(addonsalpha.SchemeGroupVersion, u.owingWindows),
		u.journals(ctx),
		u.grants(ctx, ours),
	), nil
}

// ownNames reads from the server's APIServices which APIs are served as tenure.dev/v1.
func ownNames(registered []metav1.PartialObjectMetadata) names.Own {
	for _, service := range registered {
		if served, found := service.Annotations[names.Annotation]; found {
			return names.Parse(served)
		}
	}
	return names.Own{}
}

func (u *uninstaller) activePermits(ctx context.Context) ([]string, error) {
	list, err := u.tenure.AddonsV1beta2().ResourcePermits("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, permit := range list.Items {
		// An approved permit is about to be active.
		if phase := permit.Status.Phase; phase == addons.PhaseActive || phase == addons.PhaseApproved {
			reasons = append(reasons, fmt.Sprintf("ResourcePermit %s/%s is %s", permit.Namespace, permit.Name, phase))
		}
	}
	return reasons, nil
}

func (u *uninstaller) owingWindows(ctx context.Context) ([]string, error) {
	list, err := u.tenure.AddonsV1alpha1().ChangeWindows().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var reasons []string
	for _, window := range list.Items {
		if slices.Contains(window.Finalizers, addonsalpha.RestoreFinalizer) {
			reasons = append(reasons, fmt.Sprintf("ChangeWindow %s owes a restore", window.Name))
		}
	}
	return reasons, nil
}

// journals reads only metadata. A journal is deleted once its restore is done.
func (u *uninstaller) journals(ctx context.Context) []string {
	list, err := u.metadata.Resource(secrets).List(ctx, metav1.ListOptions{LabelSelector: addonsalpha.JournalLabel})
	if err != nil {
		return []string{fmt.Sprintf("journals could not be searched for: %v", err)}
	}
	var reasons []string
	for _, secret := range list.Items {
		reasons = append(reasons, fmt.Sprintf("Secret %s/%s is the journal of a restore that is owed", secret.Namespace, secret.Name))
	}
	return reasons
}

// grants searches every kind for what permits hold. A kind that cannot be
// searched is a reason too, unless it is the server's own.
func (u *uninstaller) grants(ctx context.Context, ours func(schema.GroupVersion) bool) []string {
	lists, err := discovery.ServerPreferredResources(u.discovery)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return []string{fmt.Sprintf("the cluster's kinds could not be listed: %v", err)}
	}
	var reasons []string
	for gv, err := range failed {
		if !ours(gv) {
			reasons = append(reasons, fmt.Sprintf("%s could not be searched for grants: %v", gv, err))
		}
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "patch"}}, lists) {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil || ours(gv) {
			continue
		}
		for _, resource := range list.APIResources {
			reasons = append(reasons, u.grantsOfKind(ctx, gv.WithResource(resource.Name), gv.WithKind(resource.Kind).GroupKind())...)
		}
	}
	slices.Sort(reasons)
	return reasons
}

func (u *uninstaller) grantsOfKind(ctx context.Context, resource schema.GroupVersionResource, kind schema.GroupKind) []string {
	list, err := u.metadata.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: marks.ManagedBy})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return []string{fmt.Sprintf("%s could not be searched for grants: %v", resource.GroupResource(), err)}
	}
	var reasons []string
	for _, object := range list.Items {
		if heldByPermit(kind, &object) {
			// Quoted, since the names of roles and bindings can hold control characters.
			reasons = append(reasons, fmt.Sprintf("%s %q is held by a permit", kind.Kind, cache.MetaObjectToName(&object)))
		}
	}
	return reasons
}

// heldByPermit also goes by field managers, since the label names only the earliest claim.
func heldByPermit(kind schema.GroupKind, object *metav1.PartialObjectMetadata) bool {
	if object.Annotations[marks.Target] != marks.TargetValue(kind, object.Namespace, object.Name) {
		return false
	}
	return marks.FamilyOf(object.Labels[marks.ManagedBy]) == marks.Permits ||
		slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return marks.ManagerFamily(entry.Manager) == marks.Permits
		})
}
