package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

func (t *takeover) sideOf(object *unstructured.Unstructured, gv schema.GroupVersion) side {
	return side{ResourceInterface: t.Dynamic.Resource(gv.WithResource(strings.ToLower(object.GetKind()) + "s")).Namespace(object.GetNamespace())}
}

func (t *takeover) awaitName(ctx context.Context) error {
	served := func() error {
		// No CRD has this resource.
		ours, err := t.serves(capsule.SchemeGroupVersion, "selftenantreviews")
		if err == nil && !ours {
			err = errors.New("the server still has its own name for replications")
		}
		return err
	}
	if served() == nil {
		return nil
	}
	var installed map[string]string
	if role, err := t.Kube.RbacV1().ClusterRoles().Get(ctx, "tenure", metav1.GetOptions{}); err == nil {
		installed = role.Annotations
	}
	t.env.Out.Printf("   Run this now, in another terminal, with the chart that you installed from:\n\n"+
		"     helm upgrade %s artifacts/chart --namespace %s --reset-then-reuse-values --set names.replications=capsule\n\n"+
		"   Without Helm, apply the manifests with the server's flag --replications-name=capsule.\n",
		cli.Text(cmp.Or(installed["meta.helm.sh/release-name"], "tenure")), cli.Text(cmp.Or(installed["meta.helm.sh/release-namespace"], "tenure-system")))
	var back []definition
	err := until(ctx, func() (err error) {
		if back, err = t.definitions(ctx); err != nil || len(back) > 0 {
			return err
		}
		return served()
	})
	if len(back) > 0 {
		return fmt.Errorf("something has installed the CRD %s again: pause it, and leave the CRD for this command to remove", back[0].name())
	}
	return err
}

func (t *takeover) importTenancy(ctx context.Context) error {
	// No webhook has guarded the labels of namespaces since Capsule stopped.
	v := &verdict{}
	if err := errors.Join(t.checkMembers(ctx, v), v.refusal()); err != nil {
		return err
	}
	// Default accounts and owners must be in place before a Tenant lets its replications go on.
	objects := slices.Concat(t.export.of(ownerKind), t.export.of(tenantKind))
	if configuration := t.export.configuration(); configuration != nil {
		objects = slices.Insert(objects, 0, configuration)
	}
	return t.importAll(ctx, objects)
}

// importAll goes on after a failure, so that one object holds up no other.
func (t *takeover) importAll(ctx context.Context, objects []*unstructured.Unstructured) error {
	var errs []error
	for _, theirs := range objects {
		if theirs.GetDeletionTimestamp() != nil || slices.Contains(t.export.Imported, theirs.GetUID()) {
			continue
		}
		var outcome error
		err := until(ctx, func() error {
			if outcome = t.importOne(ctx, theirs); passes(outcome) {
				return outcome
			}
			return nil
		})
		if err = cmp.Or(err, outcome); err == nil {
			t.export.Imported = append(t.export.Imported, theirs.GetUID())
			continue
		}
		errs = append(errs, fmt.Errorf("import %s: %w", describe(theirs), err))
		if ctx.Err() != nil || theirs.GetKind() == configurationKind {
			break
		}
	}
	return errors.Join(append(errs, t.export.write(t.path))...)
}

// passes reports whether an error is one that a server gives while it starts.
func passes(err error) bool {
	return apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err) ||
		apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}

func (t *takeover) importOne(ctx context.Context, theirs *unstructured.Unstructured) error {
	ours, client := imported(theirs), t.sideOf(theirs, capsule.SchemeGroupVersion)
	if name := ours.GetNamespace(); name != "" {
		namespace, err := t.Kube.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
		if err != nil || namespace.Status.Phase == corev1.NamespaceTerminating {
			return ignoreNotFound(err)
		}
	}
	if _, err := client.Create(ctx, ours, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := client.Get(ctx, ours.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	switch kind := ours.GetKind(); {
	case kind == configurationKind || kind == ownerKind:
		// The server makes a configuration of its own when it starts.
		live.Object["spec"] = specOf(ours)
		live.SetLabels(ours.GetLabels())
		_, err = client.Update(ctx, live, metav1.UpdateOptions{})
	case kind == tenantKind && live.GetAnnotations()[account.FormerUID] == "":
		t.env.Err.Paragraph("Warning: ", len("Warning: "), cli.Text(describe(theirs)+" was applied before its import, and keeps that spec. "+
			"Afterwards, delete any quota, limit range or network policy named capsule-"+theirs.GetName()+"-<index> that lacks the annotation "+marks.Target+"."))
		annotate(live, account.FormerUID, string(theirs.GetUID()))
		_, err = client.Update(ctx, live, metav1.UpdateOptions{})
	case kind != tenantKind && live.GetAnnotations()[marks.FromCapsule] == "":
		// It was applied before its import. To delete it would delete its copies.
		annotate(live, marks.FromCapsule, "true")
		_, err = client.Update(ctx, live, metav1.UpdateOptions{})
	}
	return err
}

// awaitImported waits until obstacle names none for the object that has taken the place of one of Capsule's.
func (t *takeover) awaitImported(ctx context.Context, theirs *unstructured.Unstructured, obstacle func(*unstructured.Unstructured) string) error {
	return until(ctx, func() error {
		live, err := t.sideOf(theirs, capsule.SchemeGroupVersion).find(ctx, theirs.GetName())
		if err != nil || live == nil {
			return err
		}
		if why := obstacle(live); why != "" {
			return fmt.Errorf("%s: %s", describe(theirs), why)
		}
		return nil
	})
}

// retireBindings deletes Capsule's bindings once ours grant the same. Left alone, they would keep granting to
// an owner who is removed from the Tenant.
func (t *takeover) retireBindings(ctx context.Context) error {
	for _, tenant := range t.export.of(tenantKind) {
		if err := t.awaitImported(ctx, tenant, func(live *unstructured.Unstructured) string {
			if meta.IsStatusConditionTrue(statusOf(live).Conditions, managed.ConditionReconciling) {
				return "it has not reached every namespace yet"
			}
			return unready(live)
		}); err != nil {
			return err
		}
	}
	return each(ctx, t.export.Bindings, func(ctx context.Context, reference bindingReference) error {
		bindings := t.Kube.RbacV1().RoleBindings(reference.Namespace)
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			live, err := bindings.Get(ctx, reference.Name, metav1.GetOptions{})
			if err != nil || live.UID != reference.UID {
				return err
			}
			if len(live.Finalizers) > 0 {
				// A binding that a finalizer holds still grants.
				live.Subjects = nil
				if _, err := bindings.Update(ctx, live, metav1.UpdateOptions{}); err != nil {
					return err
				}
			}
			return bindings.Delete(ctx, live.Name, *metav1.NewPreconditionDeleteOptions(string(live.UID)))
		})
		if ignoreNotFound(err) != nil {
			return fmt.Errorf("delete RoleBinding %s/%s: %w", reference.Namespace, reference.Name, err)
		}
		return nil
	})
}

func (t *takeover) importReplications(ctx context.Context) error {
	replications := t.export.of(replicationKinds...)
	if err := t.importAll(ctx, replications); err != nil {
		return err
	}
	for _, theirs := range replications {
		if works(theirs) {
			if err := t.awaitImported(ctx, theirs, unready); err != nil {
				return err
			}
		}
	}
	if err := t.record(ctx, map[string]*string{finishedAnnotation: new("true")}); err != nil {
		return err
	}
	t.export.Finished = true
	if err := t.export.write(t.path); err != nil {
		return err
	}
	t.env.Out.Printf("\nTenure has taken over.\n")
	if configuration := t.export.configuration(); configuration != nil && helmWouldDelete(configuration) {
		t.env.Out.Printf("Do not run helm uninstall on Capsule's release: that deletes the CapsuleConfiguration,\n" +
			"which is now Tenure's. Delete the release's namespace instead.\n")
	}
	return nil
}
