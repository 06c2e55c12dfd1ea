package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// maxNamed is how many objects one finding names.
const maxNamed = 10

// check sets m.next and m.notes, and returns all that stands in the way of the move. It changes nothing.
func (m *move) check(ctx context.Context) error {
	lacking := m.convert()
	if m.next == nil {
		return lacking
	}
	m.notef("If Flux, Argo CD, Helm or a script applies this replication, pause it first. It would create the old one again, "+
		"or have it prune its objects. Afterwards, change the manifest's apiVersion to %s", m.next.GetAPIVersion())
	if !m.back {
		m.notef(`Give the manifest the annotation %s: "true", so that it never protects what it only adopts`, marks.FromCapsule)
	}
	if statusOf(m.old).Truncated {
		m.notef("Its status does not list all its objects, so it is not known whether it shares some with another replication")
	}
	if err := m.keepAccount(ctx); err != nil {
		return err
	}
	dryRun := []string{metav1.DryRunAll}
	refusal := m.store(ctx, dryRun)
	if refusal == nil && !m.back {
		refusal = m.preview(ctx)
	}
	return errors.Join(lacking, refusal, m.retire(ctx, dryRun), m.checkDependencies(ctx), m.checkNeighbours(ctx))
}

func (m *move) notef(format string, args ...any) {
	m.notes = append(m.notes, fmt.Sprintf(format, args...))
}

// keepAccount names the default account that Capsule was configured with, since Tenure's default may have more rights.
func (m *move) keepAccount(ctx context.Context) error {
	used, spec := statusOf(m.old).ServiceAccount, specOf(m.next)
	switch {
	case spec["serviceAccount"] != nil:
		return nil
	case m.back || used == nil:
		m.notef("It names no ServiceAccount, so it will run as %s's default, which may have other rights", m.to.name)
		return nil
	case used.Namespace == m.old.GetNamespace():
		spec["serviceAccount"] = map[string]any{"name": used.Name}
	case m.old.GetNamespace() == "":
		configurations, err := m.client.Resource(capsule.SchemeGroupVersion.WithResource("capsuleconfigurations")).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("find Capsule's default account: %w", err)
		}
		if slices.ContainsFunc(configurations.Items, func(configuration unstructured.Unstructured) bool {
			defaults, _ := specOf(&configuration)["impersonation"].(map[string]any)
			return defaults["globalDefaultServiceAccount"] == used.Name && defaults["globalDefaultServiceAccountNamespace"] == used.Namespace
		}) {
			spec["serviceAccount"] = map[string]any{"name": used.Name, "namespace": used.Namespace}
		}
	}
	if spec["serviceAccount"] != nil {
		m.notef("Its spec will name the ServiceAccount %s/%s, which is Capsule's default for it. Add that to the manifest", used.Namespace, used.Name)
	}
	return nil
}

// preview has Tenure try every write as the replication's account.
func (m *move) preview(ctx context.Context) error {
	question, field := m.next.DeepCopy(), "tenantResource"
	if question.GetNamespace() == "" {
		field = "globalTenantResource"
	}
	proposed := specOf(question)
	proposed["cordoned"] = false
	question.SetKind("ReplicationPreview")
	question.Object["spec"] = map[string]any{field: proposed}

	var targets []capsule.PreviewTarget
	var page capsule.ReplicationPreview
	for more := true; more; more = page.Status.Continue != "" {
		specOf(question)["continue"], page = page.Status.Continue, capsule.ReplicationPreview{}
		answer, err := m.to.Create(ctx, question, metav1.CreateOptions{}, "preview")
		if err == nil {
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, &page)
		}
		if err != nil {
			return fmt.Errorf("preview it: %w", err)
		}
		targets = append(targets, page.Status.Targets...)
	}
	if before, after := statusOf(m.old).ServiceAccount, page.Status.ServiceAccount; before != nil && after != nil && *before != *after {
		m.notef("It has run as %s/%s, and will run as %s/%s", before.Namespace, before.Name, after.Namespace, after.Name)
	}
	return m.judge(targets)
}

// judge refuses a preview in which anything fails or is removed, and notes the objects that would not be taken over.
func (m *move) judge(targets []capsule.PreviewTarget) error {
	left := copyNames(m.old)
	var obstacles []string
	untried := sets.New[string]()
	for _, target := range targets {
		if target.Unchecked {
			untried.Insert(target.Message)
		}
		name := copyName(schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind(), target.Namespace, target.Name, target.ClusterScoped)
		switch left.Delete(name); target.Action {
		case capsule.PreviewFail, capsule.PreviewDelete, capsule.PreviewRelease:
			obstacles = append(obstacles, strings.TrimSuffix(fmt.Sprintf("%s %s: %s", target.Action, name, target.Message), ": "))
		}
	}
	if len(obstacles) > 0 {
		return errors.New(some(obstacles, "\n"))
	}
	if len(untried) > 0 {
		m.notef("Some of its writes could not be tried: %s", some(sets.List(untried), "; "))
	}
	if len(left) > 0 {
		m.notef("Tenure does not render these objects now, so they stay with no replication: %s", some(sets.List(left), ", "))
	}
	return nil
}

// checkDependencies refuses a replication that would wait for ever, with its objects unattended.
func (m *move) checkDependencies(ctx context.Context) error {
	var errs []error
	for _, name := range dependenciesOf(m.old) {
		dependency, err := m.to.find(ctx, name)
		if why := unready(dependency); err == nil && why != "" {
			err = fmt.Errorf("it depends on %s, which must be moved first: in %s, %s", name, m.to.name, why)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func dependenciesOf(replication *unstructured.Unstructured) (names []string) {
	references, _ := specOf(replication)["dependsOn"].([]any)
	for _, reference := range references {
		reference, _ := reference.(map[string]any)
		names = append(names, fmt.Sprint(reference["name"]))
	}
	return names
}

// checkNeighbours looks at the replications that stay behind, as far as the user may list them. An object
// cannot belong to both sides, so none of them may share one.
func (m *move) checkNeighbours(ctx context.Context) error {
	var errs []error
	own := copyNames(m.old)
	for _, resource := range []string{"globaltenantresources", "tenantresources"} {
		client := m.client.Resource(m.old.GroupVersionKind().GroupVersion().WithResource(resource))
		list, err := client.List(ctx, metav1.ListOptions{})
		if apierrors.IsForbidden(err) && resource == "tenantresources" && m.old.GetNamespace() != "" {
			list, err = client.Namespace(m.old.GetNamespace()).List(ctx, metav1.ListOptions{})
		}
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return err
		}
		for _, other := range list.Items {
			name := other.GetKind() + " " + strings.TrimPrefix(other.GetNamespace()+"/"+other.GetName(), "/")
			if shared := own.Intersection(copyNames(&other)); len(shared) > 0 && other.GetUID() != m.old.GetUID() {
				errs = append(errs, fmt.Errorf("it shares objects with %s, which stays in %s: %s", name, m.from.name, some(sets.List(shared), ", ")))
			}
			if other.GetNamespace() == m.old.GetNamespace() && slices.Contains(dependenciesOf(&other), m.name) {
				m.notef("%s depends on it, and will apply nothing until it is moved too", name)
			}
		}
	}
	return errors.Join(errs...)
}

func copyNames(replication *unstructured.Unstructured) sets.Set[string] {
	names := sets.New[string]()
	for _, item := range copiesIn(replication) {
		names.Insert(copyName(schema.GroupKind{Group: item.Group, Kind: item.Kind}, item.Namespace, item.Name, item.Status.ClusterScoped))
	}
	return names
}

// copyName leaves out the namespace of a cluster-scoped object, which is only the one that it was rendered for.
func copyName(kind schema.GroupKind, namespace, name string, clusterScoped bool) string {
	if clusterScoped {
		namespace = ""
	}
	return strings.TrimSpace(kind.String() + " " + strings.TrimPrefix(namespace+"/"+name, "/"))
}

// some joins the first few items, and counts the rest.
func some(items []string, separator string) string {
	if len(items) > maxNamed {
		items = append(slices.Clip(items[:maxNamed]), fmt.Sprintf("and %d more", len(items)-maxNamed))
	}
	return strings.Join(items, separator)
}
