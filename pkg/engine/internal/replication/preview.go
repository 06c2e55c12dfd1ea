package replication

import (
	"context"
	"fmt"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/account"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/apply"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/identity"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/load"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/tenancy"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
	capsuleclient "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/typed/capsule/v1beta2"
)

// PreviewConfig holds what a preview works with. None of it is changed.
type PreviewConfig struct {
	Apply     apply.Config
	Directory *tenancy.Directory
	Accounts  account.Defaults
	Client    capsuleclient.CapsuleV1beta2Interface
}

// PreviewRequest asks for one page.
type PreviewRequest struct {
	// Proposed is a valid replication with its defaults. Stored is the one that it would replace, or nil.
	Proposed, Stored runtime.Object
	Limit            int
	Continue         string
}

// preview is the work on one page.
type preview struct {
	// run is never started. It lends the preview what a pass decides by.
	run       *run
	plan      *plan
	previewer *apply.Previewer
	ledger    *ledger.Ledger
	// reads holds each query's answer, so that destinations share it.
	reads sync.Map
	// inherited finds the claims of retired slots that others would take over.
	inherited func() sets.Set[ledger.ID]
}

// Preview says what a pass would do, destination by destination.
func Preview(ctx context.Context, config PreviewConfig, request PreviewRequest) (status capsule.ReplicationPreviewStatus, err error) {
	object := fromEither(request.Proposed)
	object.ManagedFields = nil
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	ctx = identity.WithShare(ctx, "preview of "+object.key().String())
	v, err := newPreview(ctx, config, object, fromEither(request.Stored))
	if err != nil {
		return status, err
	}
	if runsAs := v.plan.account; runsAs.Name != "" {
		status.ServiceAccount = &managed.ServiceAccountReference{Namespace: runsAs.Namespace, Name: runsAs.Name}
	}
	if object.Spec.Cordoned {
		status.Notes = []string{"it is cordoned, so nothing is applied or cleaned up"}
		return status, nil
	}
	if status.Notes, err = v.unmetDependencies(ctx); err != nil {
		return status, err
	}
	if err = v.fill(ctx, &status, request); err == nil && request.Continue == "" && v.plan.Problem() != "" {
		status.Targets = append(status.Targets, capsule.PreviewTarget{Action: capsule.PreviewFail, Message: v.plan.Problem()})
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

func newPreview(ctx context.Context, config PreviewConfig, object, stored *replication) (*preview, error) {
	program, err := replica.Compile(object.Replication)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	r := &Reconciler{Config: Config{
		Applier: &apply.Applier{Config: config.Apply}, Loader: load.Loader{Clients: config.Apply.Clients, Kinds: config.Apply.Kinds},
		Directory: config.Directory, Accounts: config.Accounts, Client: config.Client,
	}}
	v := &preview{
		run:    &run{reconciler: r, parent: object.parent(), executing: make(chan struct{}, max(1, goruntime.GOMAXPROCS(0)/2))},
		plan:   r.newPlan(object, program),
		ledger: config.Apply.Ledger,
	}
	v.inherited = sync.OnceValue(func() sets.Set[ledger.ID] { return v.findInherited(ctx) })
	v.previewer = apply.NewPreviewer(config.Apply, apply.PreviewOptions{
		Spelled:   apply.NewVocabulary(append(spelledIn(object), spelledIn(stored)...)...),
		Sensitive: func(claim *ledger.Entry) bool { return mayHoldSecrets(stored, claim) },
		Retired:   v.retired,
		Powerless: v.powerless,
	})
	return v, nil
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

// mayHoldSecrets reports whether a Secret may have gone into what a claim last applied. Unless the
// stored spec is known to be the one that was applied, and loads none there, it may have.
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

// unmetDependencies makes notes, and holds nothing up: a dependency is often applied along with what needs it.
func (v *preview) unmetDependencies(ctx context.Context) (notes []string, err error) {
	for _, name := range dependencies(v.plan.object) {
		switch dependency, err := v.run.reconciler.fetch(ctx, name); {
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

func (v *preview) retired(slot ledger.Slot) bool {
	return v.plan.iterate(slot) == nil && !v.plan.cordoned(slot)
}

// powerless says why a Tenant's executor cannot be asked. A pass would bind it
// first; a preview may not, and may not ask as the server in its place.
func (v *preview) powerless(username, namespace string) string {
	accounts := v.run.reconciler.Accounts
	tenant, isExecutor := accounts.ExecutorsTenant(username)
	binding := ledger.Target{Group: rbacv1.GroupName, Kind: "RoleBinding", Namespace: namespace, Name: accounts.TenantExecutor(tenant).Name}
	if !isExecutor || v.run.parent.Global || slices.ContainsFunc(v.ledger.OnTarget(binding), (*ledger.Entry).Claims) {
		return ""
	}
	return fmt.Sprintf("the executor of Tenant %s gets its rights when a TenantResource first needs them, and can read or try nothing until then", tenant)
}
