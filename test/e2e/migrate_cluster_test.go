package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

const capsulesParents = `
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}", finalizers: [controller.projectcapsule.dev/finalize]}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {value: old}}]}]
---
apiVersion: capsule.clastix.io/v1beta2
kind: Tenant
metadata:
  name: "${id}"
  labels: {test: "${id}"}
  annotations: {quota.resources.capsule.clastix.io/things.example.com_v1: "3"}
  finalizers: [controller.projectcapsule.dev/finalize]
spec:
  owners: [{kind: User, name: "${id}-ann", clusterRoles: [admin]}, {kind: User, name: "${id}-bob", clusterRoles: [admin]}]
  resourceQuotas: {scope: Namespace, items: [{hard: {pods: "5", services: "2"}}]}
  limitRanges: {items: [{limits: [{type: Pod, max: {cpu: "1"}}]}]}
  networkPolicies: {items: [{podSelector: {}, policyTypes: [Ingress]}]}`

// capsulesTargets are what Capsule makes of those parents.
const capsulesTargets = `
{apiVersion: v1, kind: Namespace, metadata: {name: "${id}", ${owned}, labels: {capsule.clastix.io/tenant: "${id}"}}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: "capsule-${id}-0", namespace: "${id}", ${owned}, labels: {${managed}, capsule.clastix.io/resource-quota: "0"}}
spec: {hard: {pods: "5", services: "2"}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: "capsule-${id}-0", namespace: "${id}", ${owned}, labels: {${managed}, capsule.clastix.io/limit-range: "0"}}
spec: {limits: [{type: Pod, max: {cpu: "1"}}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: "capsule-${id}-0", namespace: "${id}", ${owned}, labels: {${managed}, capsule.clastix.io/network-policy: "0"}}
spec: {podSelector: {}, policyTypes: [Ingress]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "capsule:managed:1", namespace: "${id}", ${owned}, labels: {${managed}, capsule.clastix.io/role-binding: "1"}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: User, name: "${id}-ann"}, {kind: User, name: "${id}-bob"}]`

const capsulesCopy = `
apiVersion: v1
kind: ConfigMap
metadata:
  name: theirs
  labels: {projectcapsule.dev/created-by: replications, projectcapsule.dev/managed-by: replications}
  ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: GlobalTenantResource, name: "${id}", uid: "`

// capsulesController has a webhook that fails closed, and a Lease that nobody renews.
const capsulesController = `
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: 42c733ea.clastix.capsule.io, namespace: "${id}-system"}
spec: {holderIdentity: capsule, leaseDurationSeconds: 1}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: "${id}", labels: {app.kubernetes.io/name: capsule}}
webhooks:
  - name: managed.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: "${id}-system", name: absent}}
    objectSelector: {matchLabels: {projectcapsule.dev/managed-by: controller}}
    rules: [{operations: [UPDATE, DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]`

// oursBeside are two replications of Tenure's that use Capsule's Tenant.
const oursBeside = `
apiVersion: tenure.dev/v1
kind: GlobalTenantResource
metadata: {name: "${id}-ours"}
spec:
  tenantSelector: {matchLabels: {test: "${id}"}}
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: global}, data: {tenant: "{{tenant.name}}"}}]}]
---
apiVersion: tenure.dev/v1
kind: TenantResource
metadata: {name: ours, namespace: "${id}"}
spec:
  resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: local}}]}]`

// installCapsulesObjects returns the Tenant and the GlobalTenantResource.
func installCapsulesObjects(f *fixture) (tenant, global ref) {
	f.t.Helper()
	tenant, global = f.Apply(capsulesParents), refTo("GlobalTenantResource.capsule.clastix.io", "", f.ID)
	f.Patch(tenant, `{status: {namespaces: ["${id}"]}}`, "status")
	f.Apply(capsulesTargets, "managed", `projectcapsule.dev/managed-by: controller, projectcapsule.dev/tenant: "${id}"`,
		"owned", `ownerReferences: [{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, name: "${id}", uid: "`+string(f.Get(tenant).GetUID())+`"}]`)
	manager := marks.ReplicationManager(marks.ReplicationPrefix("", f.ID), f.ID, f.ID, "0/raw-0")
	_, err := f.Client.CoreV1().ConfigMaps(f.ID).Patch(f.Ctx(), "theirs", types.ApplyPatchType,
		[]byte(f.Expand(capsulesCopy)+string(f.Get(global).GetUID())+"\"}]\ndata: {value: old}"), metav1.PatchOptions{FieldManager: manager})
	f.Must(err)
	f.Namespace("system")
	f.Apply(capsulesController)
	f.DeleteLater(refTo("Lease", "${id}-system", "42c733ea.clastix.capsule.io"))
	return tenant, global
}

func TestClusterMovesFromCapsuleWithEveryObjectInPlace(t *testing.T) {
	f := alone(t)
	f.BesideCapsule()
	tenant, global := installCapsulesObjects(f)
	local, ourGlobal := f.Apply(oursBeside), refTo("GlobalTenantResource.tenure.dev", "", "${id}-ours")
	f.WaitReady(local)
	f.WaitReady(ourGlobal)
	f.Equal("the Tenant in a template", f.Get(refTo("ConfigMap", f.ID, "global")).Data()["tenant"], f.ID)
	f.Must(f.Absent(refTo("RoleBinding", f.ID, "tenure:${id}:admin")))
	uids := func() map[string]types.UID {
		found := map[string]types.UID{"namespace": f.Get(refTo("Namespace", "", f.ID)).GetUID()}
		for _, kind := range []string{"ResourceQuota", "LimitRange", "NetworkPolicy", "ConfigMap"} {
			for _, o := range f.List(kind, f.ID, "") {
				if o.GetName() != "kube-root-ca.crt" {
					found[o.Ref().String()] = o.GetUID()
				}
			}
		}
		return found
	}
	before := uids()
	f.Equal("objects to keep", len(before), 7)
	hasAccess := func(user string) bool { return f.Can("${id}-"+user, f.ID, allow("create", "secrets")) }

	migrate := []string{"tenure", "migrate", "cluster", "--export", filepath.Join(t.TempDir(), "export.json")}
	f.Contains(f.KubectlFails(append(slices.Clip(migrate), "--execute")...), "Tenant "+f.ID, "things.example.com_v1", "--accept-unenforced")
	migrate = append(migrate, "--accept-unenforced")
	f.Contains(f.Kubectl(migrate...), "Nothing was changed")
	f.Equal("the namespace's owners after a plan", len(f.Get(refTo("Namespace", "", f.ID)).GetOwnerReferences()), 1)

	t.Log("the first run is interrupted with one CRD left")
	held := refTo("CustomResourceDefinition", "", "globaltenantresources.capsule.clastix.io")
	f.Patch(held, `{metadata: {finalizers: [example.com/hold]}}`)
	t.Cleanup(func() { _ = f.TryPatch(held, `{metadata: {finalizers: null}}`) }) // It is gone unless the test has failed.
	migrate = append(migrate, "--execute")
	first := f.Terminal(migrate...).Expect("4. ")
	f.WaitGone(refTo("CustomResourceDefinition", "", "tenants.capsule.clastix.io"), global)
	first.Type(keyInterrupt)
	f.WaitCondition(ourGlobal, "Ready", metav1.ConditionFalse, "Tenants")
	f.Equal("objects without the CRD", uids(), before)
	f.Equal("an owner has access without the CRD", hasAccess("bob"), true)

	second := f.Terminal(migrate...).Expect("4. ")
	f.Patch(held, `{metadata: {finalizers: null}}`)
	second.Expect("--replications-name=capsule")
	f.StartServer("--replications-name=capsule")
	serverHasFlags = false
	for _, r := range []ref{tenant, global, refTo(global.Kind, "", "${id}-ours"), refTo("TenantResource.capsule.clastix.io", f.ID, "ours")} {
		f.DeleteLater(r)
	}
	f.DeleteLater(refTo("Lease", "kube-system", "tenure-migration"))
	second.Expect("Tenure has taken over").Exits(0)
	for _, r := range []ref{global, refTo(global.Kind, "", "${id}-ours"), refTo("TenantResource.capsule.clastix.io", f.ID, "ours")} {
		f.WaitReady(r)
	}
	f.Equal("objects afterwards", uids(), before)
	f.Equal("an owner has access afterwards", hasAccess("bob"), true)
	f.Contains(f.Kubectl(migrate...), "nothing left to do")

	t.Log("Tenure now changes and revokes what Capsule made")
	quota := refTo("ResourceQuota", f.ID, "capsule-${id}-0")
	f.Refused(f.TryDelete(quota), apierrors.IsForbidden)
	f.Patch(tenant, `{spec: {owners: [{kind: User, name: "${id}-ann"}], resourceQuotas: {items: [{hard: {pods: "9"}}]}}}`)
	f.Patch(global, `{spec: {resources: [{rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {value: new}}]}]}}`)
	f.WaitText(quota, "map[pods:9]", "spec", "hard")
	f.WaitText(refTo("ConfigMap", f.ID, "theirs"), "new", "data", "value")
	f.Eventually(func() error {
		return differs("who has access", []bool{hasAccess("ann"), hasAccess("bob")}, []bool{true, false})
	})
	f.Equal("objects after the changes", uids(), before)
}
