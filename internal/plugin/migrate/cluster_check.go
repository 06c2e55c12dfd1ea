package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/model/persona"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// derivedKinds hold only what Capsule has worked out from other objects.
var derivedKinds = []string{"RuleStatus", "QuantityLedger"}

// verdict is what stands in the way of a migration.
type verdict struct {
	// faults would make the migration fail, and losses are rules that would end.
	faults, losses []string
	// notes are differences that no field shows.
	notes []string
}

func (v *verdict) fault(object *unstructured.Unstructured, text string) {
	v.faults = append(v.faults, describe(object)+": "+text)
}

func (v *verdict) lose(object *unstructured.Unstructured, texts ...string) {
	for _, text := range texts {
		v.losses = append(v.losses, describe(object)+": "+text)
	}
}

// check prints the notes, and fails unless the migration may go ahead.
func (t *takeover) check(ctx context.Context, v *verdict) error {
	if err := errors.Join(t.checkNames(ctx, v), t.checkMembers(ctx, v), t.checkProvisioners(ctx, v)); err != nil {
		return err
	}
	if t.accept {
		v.notes, v.losses = append(v.losses, v.notes...), nil
	}
	for _, note := range v.notes {
		t.env.Err.Paragraph("Warning: ", len("Warning: "), cli.Lines(note)+".")
	}
	return v.refusal()
}

func (v *verdict) refusal() error {
	var parts []string
	if len(v.faults) > 0 {
		parts = append(parts, "these must be corrected first:\n  "+strings.Join(v.faults, "\n  "))
	}
	if len(v.losses) > 0 {
		parts = append(parts, "these would no longer be enforced, which --accept-unenforced accepts:\n  "+strings.Join(v.losses, "\n  "))
	}
	if len(parts) == 0 {
		return nil
	}
	return errors.New("the cluster cannot be moved as it is\n" + strings.Join(parts, "\n"))
}

// judge finds all that the export alone shows.
func (e *export) judge() *verdict {
	v := &verdict{}
	var configuration *capsule.CapsuleConfiguration
	var owners []*capsule.TenantOwner
	for _, object := range e.Objects {
		switch kind := object.GetKind(); {
		case kind == tenantKind || slices.Contains(derivedKinds, kind):
		case kind == configurationKind && object != e.configuration():
			v.lose(object, "Tenure uses one configuration, which must be the only one or be named default")
		case kind == configurationKind:
			if configuration = decode(v, object, validation.Configuration); configuration != nil {
				_, findings := validation.ReadConfiguration(configuration)
				v.weigh(object, findings)
			}
			if helmWouldDelete(object) {
				v.notes = append(v.notes, "After the move, helm uninstall of Capsule's release would reset Tenure's configuration. To make it harmless, "+
					"first upgrade that release with --set-string 'manager.options.annotations.helm\\.sh/resource-policy=keep'")
			}
			if specOf(object)["allowServiceAccountPromotion"] == true {
				v.lose(object, "Tenure does not promote ServiceAccounts to owners")
			}
		case kind == ownerKind:
			if owner := decode(v, object, validation.TenantOwner); owner != nil {
				owners = append(owners, owner)
			}
		case kind == capsule.TenantResourceKind:
			decode(v, object, validation.TenantResource)
		case kind == capsule.GlobalTenantResourceKind:
			decode(v, object, validation.GlobalTenantResource)
		default:
			v.lose(object, "Tenure has no such kind")
		}
	}
	roster := persona.NewRoster(configuration, owners)
	for _, object := range e.of(tenantKind) {
		v.judgeTenant(object, roster)
	}
	v.notes = append(v.notes,
		"If Flux, Argo CD or a script applies Capsule or its objects, pause that until the migration has ended",
		"Unlike Capsule, Tenure does not keep a claim from binding a PersistentVolume that another Tenant has used",
		"Unlike Capsule, Tenure does not put the Tenant's labels on the objects that users write, and capsule-proxy selects by those")
	if slices.ContainsFunc(e.of(tenantKind), func(o *unstructured.Unstructured) bool { return specOf(o)["ingressOptions"] == nil }) {
		v.notes = append(v.notes, "Tenants without ingressOptions get allowWildcardHostnames: false, which Capsule assumes. Add that to their manifests")
	}
	return v
}

func (v *verdict) judgeTenant(object *unstructured.Unstructured, roster persona.Roster) {
	if object.GetDeletionTimestamp() != nil {
		v.fault(object, "it is being deleted, so let Capsule finish that")
	}
	tenant := decode(v, object, validation.Tenant)
	if tenant == nil {
		return
	}
	_, findings := validation.ReadTenant(tenant)
	v.weigh(object, findings)
	effective := roster.Owners(tenant)
	for _, owner := range tenantStatus(object).Owners {
		if !slices.ContainsFunc(effective, func(o capsule.Owner) bool { return persona.SubjectOf(o) == persona.SubjectOf(owner) }) {
			v.lose(object, fmt.Sprintf("the %s %s is an owner only in its status, and would lose its access", owner.Kind, owner.Name))
		}
	}
	var limited []string
	for _, owner := range effective {
		if !slices.Contains(owner.ClusterRoles, capsule.NamespaceDeleterRole) {
			limited = append(limited, string(owner.Kind)+" "+owner.Name)
		}
	}
	if len(limited) > 0 {
		v.notes = append(v.notes, describe(object)+": these owners lack the role "+capsule.NamespaceDeleterRole+
			", so they can no longer label or annotate its namespaces unless another of their roles allows it: "+some(limited, ", "))
	}
}

// helmWouldDelete reports whether the configuration goes when Capsule's release is uninstalled. Helm goes by
// the manifest that it has stored, so no mark on the imported configuration could prevent that.
func helmWouldDelete(configuration *unstructured.Unstructured) bool {
	annotations := configuration.GetAnnotations()
	return configuration.GetName() == capsule.DefaultConfigurationName && annotations["meta.helm.sh/release-name"] != "" &&
		annotations["helm.sh/resource-policy"] != "keep"
}

// weigh counts an invalid value as a fault, since the server refuses a new object that has one.
func (v *verdict) weigh(object *unstructured.Unstructured, findings validation.Findings) {
	for _, err := range findings.Invalid {
		v.fault(object, err.Error())
	}
	findings.Invalid = nil
	v.lose(object, findings.Warnings()...)
}

// decode returns an object as it would be imported, or nil if it does not fit the Go type.
func decode[T any, P interface {
	*T
	Default()
}](v *verdict, object *unstructured.Unstructured, validate func(P) field.ErrorList) P {
	typed := P(new(T))
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(imported(object).Object, typed, true); runtime.IsStrictDecodingError(err) {
		v.lose(object, err.Error())
	} else if err != nil {
		v.fault(object, err.Error())
		return nil
	}
	typed.Default()
	for _, err := range validate(typed) {
		v.fault(object, err.Error())
	}
	return typed
}

func tenantStatus(tenant *unstructured.Unstructured) (status capsule.TenantStatus) {
	written, _ := tenant.Object["status"].(map[string]any)
	// A status that cannot be read says nothing.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(written, &status)
	return status
}

// checkNames finds the replications that Tenure already has under the same name.
func (t *takeover) checkNames(ctx context.Context, v *verdict) error {
	for _, object := range t.export.of(replicationKinds...) {
		ours, err := t.sideOf(object, tenure.SchemeGroupVersion).find(ctx, object.GetName())
		if err != nil {
			return fmt.Errorf("look for %s in Tenure: %w", describe(object), err)
		}
		if ours != nil {
			v.fault(object, "Tenure has one of the same name, so finish its move or delete one of the two")
		}
	}
	return nil
}

// previewAll has Tenure try the writes of each replication. A failure is a loss only if it works in Capsule.
func (t *takeover) previewAll(ctx context.Context, v *verdict) error {
	list, err := t.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: capsule.CordonedLabel + "=true"})
	if err != nil {
		return fmt.Errorf("list the cordoned namespaces: %w", err)
	}
	cordoned := sets.New[string]()
	for _, namespace := range list.Items {
		cordoned.Insert(namespace.Name)
	}
	if len(cordoned) > 0 {
		v.notes = append(v.notes, "The copies in these namespaces are taken over and protected only when their cordon ends: "+some(sets.List(cordoned), ", "))
	}
	for _, theirs := range t.export.of(replicationKinds...) {
		if theirs.GetDeletionTimestamp() != nil {
			continue
		}
		m := &move{old: withoutCopiesIn(theirs, cordoned), next: fromCapsule(theirs, tenure.SchemeGroupVersion), to: t.sideOf(theirs, tenure.SchemeGroupVersion)}
		switch err := m.preview(ctx); {
		case err == nil:
		case strings.Contains(err.Error(), `.projectcapsule.dev": failed to call webhook`):
			m.notef("Its writes could not be tried, because Capsule's webhooks do not answer")
		case works(theirs):
			v.lose(theirs, strings.Split(err.Error(), "\n")...)
		default:
			m.notef("It is cordoned or failing in Capsule, and would fail in Tenure: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
		}
		if specOf(theirs)["cordoned"] == true {
			m.notef("It is cordoned, so it takes over and protects its copies only when you uncordon it")
		}
		for _, note := range m.notes {
			v.notes = append(v.notes, describe(theirs)+": "+note)
		}
	}
	return nil
}

// withoutCopiesIn leaves the objects in some namespaces out of a replication's status, so that a preview does not miss them.
func withoutCopiesIn(replication *unstructured.Unstructured, namespaces sets.Set[string]) *unstructured.Unstructured {
	rest := replication.DeepCopy()
	if status, ok := rest.Object["status"].(map[string]any); ok {
		items, _ := status["processedItems"].([]any)
		status["processedItems"] = slices.DeleteFunc(items, func(item any) bool {
			fields, _ := item.(map[string]any)
			namespace, _ := fields["namespace"].(string)
			return namespaces.Has(namespace)
		})
	}
	return rest
}

// works goes by the absence of a failure, because Capsule sets Ready to Unknown whenever it is at work.
func works(replication *unstructured.Unstructured) bool {
	return !meta.IsStatusConditionFalse(statusOf(replication).Conditions, managed.ConditionReady) &&
		specOf(replication)["cordoned"] != true && replication.GetDeletionTimestamp() == nil
}

// checkMembers finds the namespaces that would join or leave a Tenant, because Tenure goes by the label alone.
func (t *takeover) checkMembers(ctx context.Context, v *verdict) error {
	list, err := t.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the namespaces: %w", err)
	}
	for _, tenant := range t.export.of(tenantKind) {
		if slices.Contains(t.export.Imported, tenant.GetUID()) {
			continue
		}
		members := sets.New(tenantStatus(tenant).Namespaces...)
		for _, namespace := range list.Items {
			member := members.Has(namespace.Name)
			switch labelled := namespace.Labels[capsule.TenantLabel] == tenant.GetName(); {
			case namespace.Status.Phase == corev1.NamespaceTerminating:
			case labelled && !member && t.export.Members[namespace.Name] != tenant.GetUID():
				v.fault(tenant, "the namespace "+namespace.Name+" has its label but does not belong to it, so remove the label")
			case member && !labelled:
				v.fault(tenant, "its namespace "+namespace.Name+" lacks the label "+capsule.TenantLabel+"="+tenant.GetName()+", so set that")
			}
		}
	}
	return nil
}

func (t *takeover) checkProvisioners(ctx context.Context, v *verdict) error {
	_, others, err := t.provisioners(ctx)
	for _, name := range others {
		v.losses = append(v.losses, "ClusterRoleBinding "+name+": its subjects could create and label any namespace once Capsule's webhooks are gone")
	}
	return err
}
