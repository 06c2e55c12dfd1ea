package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// targetVerbs are what the engine needs on a target, from its first apply to its cleanup.
var targetVerbs = []string{"get", "create", "patch", "delete"}

// job is a parent that has targets, and the account that writes them.
type job struct {
	parent  string
	account account.Account
	items   []managed.ProcessedItem
}

func (e *exam) checkExecutors(ctx context.Context) {
	e.checkImpersonation(ctx)
	if e.applies(replications, "default executor") && e.registration != nil {
		e.checkDefaultExecutor(ctx)
	}
	e.checkJobs(ctx, replications, e.replicationJobs)
	e.checkJobs(ctx, permits, e.permitJobs)
}

func (e *exam) checkImpersonation(ctx context.Context) {
	if e.serverUsername == "" {
		e.add(unknown, "server", "its identity is read from the protection policy", "See the finding on that policy.")
		return
	}
	switch allowed, err := e.may(ctx, e.serverUsername, authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "serviceaccounts"}); {
	case err != nil:
		e.unchecked("server", "create SubjectAccessReviews", err)
	case allowed:
		e.add(ok, "server", "may impersonate ServiceAccounts", "")
	default:
		e.add(fault, "server", e.serverUsername+" may not impersonate ServiceAccounts", "Apply artifacts/manifests again.")
	}
}

// checkDefaultExecutor finds no fault in a narrowed role: the parents that need more are named by checkJobs.
func (e *exam) checkDefaultExecutor(ctx context.Context) {
	defaults := account.Defaults{ServerNamespace: e.registration.Spec.Service.Namespace}
	if e.keepsTenancy() && !slices.Contains(e.silent, replications) {
		// Without the configuration, the shipped executor is checked.
		if stored, err := e.Tenure.CapsuleV1beta2().CapsuleConfigurations().Get(ctx, capsule.DefaultConfigurationName, metav1.GetOptions{}); err == nil {
			chosen, err := validation.ReadImpersonation(stored)
			if err != nil {
				e.add(fault, "default executor", err.Error(), "Correct spec.impersonation.")
				return
			}
			defaults = defaults.With(chosen)
		}
	}
	executor := defaults.ForGlobal(account.Account{})
	subject := executor.Namespace + "/" + executor.Name
	_, err := e.Kube.CoreV1().ServiceAccounts(executor.Namespace).Get(ctx, executor.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		e.add(warning, subject, "the ServiceAccount is missing", "Apply artifacts/manifests again, unless the server has another default account.")
		return
	} else if err != nil {
		e.unchecked(subject, "get the ServiceAccount", err)
		return
	}
	switch allowed, err := e.may(ctx, executor.Username(), authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}); {
	case err != nil:
		e.unchecked(subject, "create SubjectAccessReviews", err)
	case allowed:
		e.add(ok, subject, "may write every kind", "")
	default:
		e.add(ok, subject, "exists, with less than cluster-admin", "")
	}
}

func (e *exam) checkJobs(ctx context.Context, a api, list func(context.Context) ([]job, error)) {
	subject := "accounts of " + a.feature
	if !e.applies(a, subject) {
		return
	}
	if slices.Contains(e.silent, a) {
		e.unchecked(subject, "list "+a.feature, errServerSilent)
		return
	}
	jobs, err := list(ctx)
	if err != nil {
		e.unchecked(subject, "list "+a.feature+" in all namespaces", err)
		return
	}
	before := len(e.Findings)
	for _, j := range jobs {
		if err := e.checkJob(ctx, j); err != nil {
			e.unchecked(subject, "get ServiceAccounts and create SubjectAccessReviews", err)
			return
		}
	}
	if len(e.Findings) == before {
		e.add(ok, subject, fmt.Sprintf("no right is missing (%d with targets)", len(jobs)), "")
	}
}

func appendJob(jobs []job, parent string, runsAs *managed.ServiceAccountReference, items []managed.ProcessedItem) []job {
	if runsAs == nil || len(items) == 0 {
		return jobs
	}
	return append(jobs, job{parent, account.Account{Namespace: runsAs.Namespace, Name: runsAs.Name}, items})
}

func (e *exam) replicationJobs(ctx context.Context) (jobs []job, err error) {
	global, err := e.Tenure.CapsuleV1beta2().GlobalTenantResources().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, r := range global.Items {
		jobs = appendJob(jobs, "GlobalTenantResource "+r.Name, r.Status.ServiceAccount, r.Status.ProcessedItems)
	}
	local, err := e.Tenure.CapsuleV1beta2().TenantResources(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, r := range local.Items {
		jobs = appendJob(jobs, "TenantResource "+r.Namespace+"/"+r.Name, r.Status.ServiceAccount, r.Status.ProcessedItems)
	}
	return jobs, nil
}

func (e *exam) permitJobs(ctx context.Context) (jobs []job, err error) {
	list, err := e.Tenure.AddonsV1beta2().ResourcePermits(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, p := range list.Items {
		if p.Status.Request != nil {
			jobs = appendJob(jobs, "ResourcePermit "+p.Namespace+"/"+p.Name, &p.Status.Request.Impersonation, p.Status.ProcessedItems)
		}
	}
	return jobs, nil
}

func (e *exam) checkJob(ctx context.Context, j job) error {
	name := "ServiceAccount " + j.account.Namespace + "/" + j.account.Name
	if _, err := e.Kube.CoreV1().ServiceAccounts(j.account.Namespace).Get(ctx, j.account.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		e.add(fault, j.parent, "its "+name+" is missing", "Create the account again.")
		return nil
	} else if err != nil {
		return err
	}
	for _, item := range samples(j.items) {
		mapping, err := e.Mapper.RESTMapping(schema.GroupKind{Group: item.Group, Kind: item.Kind})
		if meta.IsNoMatchError(err) {
			e.add(unknown, j.parent, "the cluster does not serve its "+item.Kind, "Install that kind, or take it out of the parent.")
			continue
		} else if err != nil {
			return err
		}
		target, where := authorizationv1.ResourceAttributes{Group: item.Group, Resource: mapping.Resource.Resource, Name: item.Name}, ""
		if !item.Status.ClusterScoped {
			target.Namespace, where = item.Namespace, " in "+item.Namespace
		}
		denied, err := e.deniedVerbs(ctx, j.account, target, verbsFor(item))
		if err != nil {
			return err
		}
		if len(denied) > 0 {
			e.add(fault, j.parent, fmt.Sprintf("%s may not %s %s%s", name, strings.Join(denied, ", "), mapping.Resource.GroupResource(), where),
				"Bind the account to a role with those rights.")
		}
	}
	return nil
}

// samples picks one item of each kind, and a failed one if there is any.
func samples(items []managed.ProcessedItem) (picked []managed.ProcessedItem) {
	for _, item := range items {
		i := slices.IndexFunc(picked, func(p managed.ProcessedItem) bool { return p.Group == item.Group && p.Kind == item.Kind })
		if i < 0 {
			picked = append(picked, item)
		} else if item.Failed() && !picked[i].Failed() {
			picked[i] = item
		}
	}
	return picked
}

// verbsFor leaves out what an adopted or orphaned target never needs.
func verbsFor(item managed.ProcessedItem) []string {
	switch policy := item.Status.Policy; {
	case policy != nil && !item.Status.Created:
		return []string{"get", "patch"}
	case policy != nil && policy.Deletion == managed.DeletionOrphan:
		return []string{"get", "create", "patch"}
	}
	return targetVerbs
}

func (e *exam) deniedVerbs(ctx context.Context, who account.Account, target authorizationv1.ResourceAttributes, verbs []string) (denied []string, err error) {
	for _, target.Verb = range verbs {
		if allowed, err := e.may(ctx, who.Username(), target); err != nil {
			return nil, err
		} else if !allowed {
			denied = append(denied, target.Verb)
		}
	}
	return denied, nil
}

func (e *exam) may(ctx context.Context, username string, action authorizationv1.ResourceAttributes) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{User: username, Groups: []string{user.AllAuthenticated}, ResourceAttributes: &action}
	if namespace, _, err := serviceaccount.SplitUsername(username); err == nil {
		spec.Groups = append(spec.Groups, serviceaccount.MakeGroupNames(namespace)...)
	}
	answer, err := e.Kube.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}
