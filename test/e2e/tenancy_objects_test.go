package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func keptObject(kind string, namespace ref, index string) ref {
	return refTo(kind, namespace.Name, "capsule-${id}-"+index)
}

func TestTenantKeepsObjectsInItsNamespaces(t *testing.T) {
	f := parallel(t)
	const deny, web = `{podSelector: {}, policyTypes: [Ingress]}`, `{podSelector: {matchLabels: {app: web}}, ingress: [{}]}`
	spec := func(policies, scope string) string {
		return `owners: [{kind: User, name: ann, labels: {team: a}}], networkPolicies: {items: [` + policies + `]},
  limitRanges: {items: [{limits: [{type: Container, max: {cpu: 1}}]}]}, resourceQuotas: {scope: Namespace, items: [{hard: {pods: 3}, scopes: [` + scope + `]}]}`
	}
	a, taken := f.boundMember("a"), f.boundMember("taken")
	theirs := f.Get(f.Apply(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: "capsule-${id}-0", namespace: "${id}-taken"}, spec: ` + web + `}`))
	tenant := f.boundTenant(spec(deny+", "+web, "Terminating"))
	waitPolicies := func(namespace ref, want int) {
		f.Eventually(func() error {
			return differs("policies", len(f.List("NetworkPolicy", namespace.Name, "projectcapsule.dev/created-by=tenant")), want)
		})
	}
	waitPolicies(taken, 2)
	f.WaitText(keptObject("LimitRange", a, "0"), "1", "spec", "limits", "0", "max", "cpu")
	f.WaitText(keptObject("ResourceQuota", a, "0"), "Terminating", "spec", "scopes", "0")
	f.WaitText(boundRole(a, "admin"), "a", "metadata", "labels", "team")
	f.Refused(f.TryDelete(keptObject("NetworkPolicy", a, "0")), apierrors.IsForbidden, "Tenant ${id}")
	// Protection admits the controllers of Kubernetes.
	f.As("system:kube-controller-manager", "system:masters").Patch(keptObject("NetworkPolicy", a, "0"), `{spec: {podSelector: {matchLabels: {app: none}}}}`)
	f.WaitText(keptObject("NetworkPolicy", a, "0"), "", "spec", "podSelector", "matchLabels", "app")

	f.boundTenant(spec(web+", "+deny, "NotTerminating"))
	f.WaitText(keptObject("ResourceQuota", a, "0"), "NotTerminating", "spec", "scopes", "0")
	f.WaitText(keptObject("NetworkPolicy", a, "0"), "web", "spec", "podSelector", "matchLabels", "app")
	f.WaitText(keptObject("NetworkPolicy", a, "1"), "", "spec", "podSelector", "matchLabels", "app")
	waitPolicies(a, 2)
	f.WaitReady(tenant)

	f.Delete(tenant)
	f.Contains(strings.Join(f.Warnings(), "\n"), "workloads stay")
	f.WaitGone(keptObject("ResourceQuota", a, "0"), keptObject("LimitRange", a, "0"))
	waitPolicies(taken, 0)
	f.Equal("the version of their policy", f.Get(theirs.Ref()).GetResourceVersion(), theirs.GetResourceVersion())
}

// The log of this test has the figure for a burst in docs/tenant-objects.md.
func TestTenantQuotaIsSharedByItsNamespaces(t *testing.T) {
	f := parallel(t)
	const total = 20
	f.boundTenant(fmt.Sprintf(`resourceQuotas: {items: [{hard: {secrets: %d}}]}`, total))
	members := []ref{f.boundMember("a"), f.boundMember("b"), f.boundMember("c"), f.boundMember("d")}
	waitHard := func(namespace ref, want int64) {
		f.WaitText(keptObject("ResourceQuota", namespace, "0"), fmt.Sprint(want), "status", "hard", "secrets")
	}
	create := func(namespace ref) error {
		_, err := f.Client.CoreV1().Secrets(namespace.Name).Create(f.Ctx(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s-"}}, metav1.CreateOptions{})
		return err
	}
	for _, namespace := range members {
		waitHard(namespace, total)
	}

	var burst sync.WaitGroup
	var created, conflicts atomic.Int64
	for _, namespace := range members {
		burst.Go(func() {
			for own := 0; own <= total; {
				switch err := create(namespace); {
				case err == nil:
					own++
					created.Add(1)
				case apierrors.IsConflict(err):
					// kube-apiserver lost a race for the quota's status.
					conflicts.Add(1)
				default:
					if !strings.Contains(err.Error(), "exceeded quota") {
						t.Errorf("create a Secret: %v", err)
					}
					return
				}
			}
		})
	}
	burst.Wait()
	t.Logf("a burst in %d namespaces created %d Secrets under a quota of %d, with %d conflicts", len(members), created.Load(), total, conflicts.Load())
	f.Equal("within the bound", created.Load() <= int64(len(members)*total), true)

	late := f.boundMember("late")
	waitHard(late, max(total-created.Load(), 0))
	for _, namespace := range members {
		f.Must(f.Client.CoreV1().Secrets(namespace.Name).DeleteCollection(f.Ctx(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	waitHard(late, total)
	f.boundTenant(`resourceQuotas: {items: [{hard: {secrets: 1}}]}`)
	waitHard(late, 1)
	f.Eventually(func() error { return create(late) })
	waitHard(members[0], 0)
	f.Refused(create(members[0]), apierrors.IsForbidden, "exceeded quota: capsule-${id}-0")
}

func TestConfigurationMovesReplicationsToItsDefaultAccount(t *testing.T) {
	f := alone(t)
	f.Tenant("red", "a")
	narrow := f.ServiceAccount("${id}-a", "narrow", allow("*", "configmaps"))
	configuration, target := refTo("CapsuleConfiguration", "", "default"), refTo("ConfigMap", "${id}-a", "one")
	parent := f.Apply(hourlyGlobalManifest("${id}", `resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: one}}]}]`))
	f.WaitReady(parent)

	t.Cleanup(func() { f.Patch(configuration, `{spec: {impersonation: null}}`) })
	f.Patch(configuration, `{spec: {impersonation: {globalDefaultServiceAccount: narrow, globalDefaultServiceAccountNamespace: "${id}-a"}}}`)
	f.WaitText(parent, "narrow", "status", "serviceAccount", "name")
	f.WaitText(target, narrow, "metadata", "annotations", "tenure.dev/writers")
	f.Delete(parent)
	f.WaitGone(parent, target)
}
