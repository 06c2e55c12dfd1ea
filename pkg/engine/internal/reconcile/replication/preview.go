package replication

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/fair"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/replication/rollout"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/redact"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// PreviewRequest asks for one page.
type PreviewRequest struct {
	// Proposed is a valid replication with its defaults. Stored is the one that it would replace, or nil.
	Proposed, Stored runtime.Object
	Limit            int
	Continue         string
}

// preview is the work on one page.
type preview struct {
	*plan
	previewer *apply.Previewer
	session   *load.Session
	// inherited returns the claims of retired slots that selected ones would take over.
	inherited func() sets.Set[ledger.ID]
	// waves is nil unless the spec has a rollout.
	waves *rollout.Spec
}

// Preview says what a pass would do, destination by destination. It uses the
// parts of config that a pass reads from, and applier for dry runs.
func Preview(ctx context.Context, config Config, applier *apply.Applier, request PreviewRequest) (status capsule.ReplicationPreviewStatus, err error) {
	object, stored := fromEither(request.Proposed).trimmed(), fromEither(request.Stored)
	// The caller has just been checked, as the author of a write would be.
	object.status = &capsule.ReplicationStatus{RecentPrunes: object.status.RecentPrunes, HeldPrune: object.status.HeldPrune}
	r := &Reconciler{Config: config}
	ctx = fair.NewContext(ctx, fair.Share{Owner: r.shareOf(object.key(), ledger.Slot{}).Owner, Lane: "preview"})
	program, err := replica.Compile(object.Replication)
	if err != nil {
		return status, apierrors.NewBadRequest(err.Error())
	}
	v := &preview{plan: r.newPlan(object, program), session: load.NewSession(r.Loader, nil, r.Rendering.Sources, r.Clock, nil)}
	defer v.session.Close()
	if v.accountsErr != nil {
		return status, apierrors.NewBadRequest(v.accountsErr.Error())
	}
	if spec := object.Spec.Rollout; spec != nil {
		if v.waves, err = rollout.Compile(spec); err != nil {
			return status, apierrors.NewBadRequest(err.Error())
		}
	}
	v.inherited = sync.OnceValue(func() sets.Set[ledger.ID] { return v.findInherited(ctx) })
	v.previewer = &apply.Previewer{
		Applier:   applier,
		Spelled:   redact.NewVocabulary(append(spelledIn(object), spelledIn(stored)...)...),
		Sensitive: func(claim *ledger.Entry) bool { return mayHoldSecrets(stored, claim) },
		Retired:   v.retired,
		Powerless: v.powerless,
	}
	if runsAs := v.account; runsAs.Name != "" {
		status.ServiceAccount = &managed.ServiceAccountReference{Namespace: runsAs.Namespace, Name: runsAs.Name}
	}
	if object.Spec.Cordoned {
		status.Notes = []string{"it is cordoned, so nothing is applied or cleaned up"}
		return status, nil
	}
	if limit := v.limit(); limit != nil {
		brake := newBrake(object.status)
		brake.expire(r.Clock.Now())
		status.PruneAllowance = new(brake.allowance(*limit, func() int { return r.Ledger.CountHeld(object.UID) }))
	}
	if status.Notes, err = v.unmetDependencies(ctx); err != nil {
		return status, err
	}
	if err = v.fill(ctx, &status, request); err == nil && request.Continue == "" && v.Problem() != "" {
		status.Targets = append(status.Targets, capsule.PreviewTarget{Action: capsule.PreviewFail, Message: v.Problem()})
	}
	return status, err
}

func fromEither(object runtime.Object) *replication {
	if global, ok := object.(*capsule.GlobalTenantResource); ok {
		return fromGlobal(global)
	}
	namespaced, _ := object.(*capsule.TenantResource)
	return fromNamespaced(namespaced)
}

// spelledIn returns the content that a replication's author wrote out.
func spelledIn(object *replication) (texts []string) {
	if object == nil {
		return nil
	}
	for _, block := range object.Spec.Resources {
		for _, item := range block.RawItems {
			texts = append(texts, strings.ReplaceAll(string(item.Raw), `\n`, " "))
		}
		for _, generator := range block.Generators {
			texts = append(texts, generator.Template)
		}
		for _, item := range block.NamespacedItems {
			if item.As != nil {
				texts = append(texts, fmt.Sprint(item.As.Keys))
			}
		}
		if extra := block.AdditionalMetadata; extra != nil {
			texts = append(texts, fmt.Sprint(extra.Labels, extra.Annotations))
		}
	}
	return texts
}

// mayHoldSecrets reports whether a Secret may have gone into what a claim last
// applied. It says no only if the stored spec is known to be the one that was
// applied, and the claim's part of it reads no Secret.
func mayHoldSecrets(stored *replication, claim *ledger.Entry) bool {
	if stored == nil || stored.Spec.Cordoned || !isReady(stored) || claim.Skipped || claim.Failed() {
		return true
	}
	index, part, _ := strings.Cut(claim.Origin, "/")
	for i, block := range stored.Spec.Resources {
		switch {
		case part == "":
			if slices.ContainsFunc(block.NamespacedItems, func(item capsule.NamespacedItem) bool { return item.Kind == "Secret" && item.As != nil }) {
				return true
			}
		case index == strconv.Itoa(i) && block.Context != nil && strings.HasPrefix(part, "generator"):
			for _, entry := range block.Context.Resources {
				if entry.Kind == "Secret" {
					return true
				}
			}
		}
	}
	return false
}

// unmetDependencies returns notes and does not stop the preview, because a
// dependency is often applied together with the replication that needs it.
func (v *preview) unmetDependencies(ctx context.Context) (notes []string, err error) {
	for _, name := range dependencies(v.object) {
		switch dependency, err := v.reconciler.fetch(ctx, name); {
		case apierrors.IsNotFound(err):
			notes = append(notes, fmt.Sprintf("dependency %s not found; none of this happens until it is Ready", name.Name))
		case err != nil:
			return nil, fmt.Errorf("read dependency %s: %w", name.Name, err)
		case !isReady(dependency):
			notes = append(notes, fmt.Sprintf("dependency %s not ready; none of this happens until it is", name.Name))
		}
	}
	return notes, nil
}

// powerless explains why a Tenant's executor cannot be used yet. A pass would give it
// its binding first. A preview must not, and must not act as the server in its place.
func (v *preview) powerless(username, namespace string) string {
	tenant, isExecutor := v.executorOf(username)
	binding := ledger.Target{Group: rbacv1.GroupName, Kind: "RoleBinding", Namespace: namespace, Name: v.reconciler.Accounts.TenantExecutor(tenant).Name}
	if !isExecutor || slices.ContainsFunc(v.reconciler.Ledger.OnTarget(binding), (*ledger.Entry).Claims) {
		return ""
	}
	return fmt.Sprintf("the executor of Tenant %s gets its rights when a TenantResource first needs them, and can read or try nothing until then", tenant)
}
