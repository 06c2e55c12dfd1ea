package e2e

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const podSecurityLabel = "pod-security.kubernetes.io/enforce"

const guardedMetadata = `nodeSelector: {pool: a}, namespaceOptions: {
  additionalMetadataList: [{labels: {` + podSecurityLabel + `: restricted, home: "{{ tenant.name }}"}}],
  forbiddenLabels: {denied: [trusted]}}`

func TestNamespaceHasItsTenantsMetadataFromFirstToLast(t *testing.T) {
	f := parallel(t)
	tenant, web := f.admittingTenant("a", guardedMetadata), f.admitted("web")
	f.admittingTenant("b", "namespaceOptions: {additionalMetadata: {labels: {"+podSecurityLabel+": baseline}}}")
	alice := f.As("${id}-alice", admittedGroup)
	// The policies may have been registered only a moment ago.
	f.waitAdmissionRefuses(func() error {
		_, err := alice.Client.CoreV1().Namespaces().Create(f.Ctx(),
			f.labelledNamespace(web.Name, []string{tenantLabel + "=${id}-a", "trusted=yes"}), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}, "the Tenant ${id}-a forbids")
	const manifest = `
apiVersion: v1
kind: Namespace
metadata:
  name: ${id}-web
  labels: {` + tenantLabel + `: "${id}-a", projectcapsule.dev/tenant: "${id}-a", projectcapsule.dev/name: "${id}-web"}
`
	f.Equal("first level", alice.Stdin(manifest).Kubectl("apply", "-f", "-", "-o", `jsonpath={.metadata.labels.pod-security\.kubernetes\.io/enforce}`), "restricted")
	f.Eventually(func() error { return alice.TryPatch(web, `{metadata: {labels: {colour: red}}}`) })
	f.Refused(alice.TryPatch(web, `{metadata: {labels: {`+podSecurityLabel+`: privileged}}}`), apierrors.IsForbidden, "the Tenant ${id}-a manages")
	f.Must(alice.TryApply(manifest))
	f.Equal("node selector after a replace",
		f.Stdin(manifest).Kubectl("replace", "-f", "-", "-o", `jsonpath={.metadata.annotations.scheduler\.alpha\.kubernetes\.io/node-selector}`), "pool=a")

	f.WaitReady(f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  tenantSelector: {matchLabels: {kubernetes.io/metadata.name: "${id}-a"}}
  resources:
    - generators:
        - missingKey: error
          template: |
            apiVersion: v1
            kind: ConfigMap
            metadata: {name: classes}
            data: {all: {{ toJson $.tenant.status.classes | quote }}}
`))
	f.WaitFor(refTo("ConfigMap", web.Name, "classes"))
	uid := f.Get(web).GetUID()
	f.WaitFor(tenant, func(o object) error {
		var status capsule.TenantStatus
		convert(o.Field("status"), &status)
		var got []any
		for _, space := range status.Spaces {
			got = append(got, space.Name, space.UID, string(space.Conditions[0].Status), space.Metadata.Labels)
		}
		return differs("spaces", got, []any{web.Name, uid, "True", map[string]string{podSecurityLabel: "restricted", "home": tenant.Name}})
	})

	f.Patch(web, `{metadata: {labels: {`+tenantLabel+`: "${id}-b"}}}`)
	moved := f.Get(web).GetLabels()
	f.Equal("labels after a move", []string{moved[podSecurityLabel], moved["home"]}, []string{"baseline", ""})
	f.WaitText(web, f.Name("b"), "metadata", "labels", capsule.MemberLabel)
	f.Delete(refTo("Tenant", "", f.Name("b")))
	left := f.WaitFor(web, func(o object) error { return differs("annotations", len(o.GetAnnotations()), 0) })
	f.Equal("level without a Tenant", left.GetLabels()[podSecurityLabel], "baseline")
}

func TestNamespaceRulesHoldInAnOutageAndSpareKubernetes(t *testing.T) {
	f := alone(t)
	t.Cleanup(func() {
		f.restoreServer()
		f.Patch(admissionConfiguration, `{spec: {userGroups: null}}`)
	})
	f.admittingTenant("a", guardedMetadata)
	web, paused := f.admitted("web"), f.admitted("paused")
	f.Must(f.askForNamespace("web", "a"))
	f.Must(f.TryCreateNamespace(paused.Name, capsule.CordonedLabel+"=true"))
	const account = "system:serviceaccount:${id}-web:robot"
	f.Grant(account, web.Name, allow("patch", "namespaces"), allow("patch", "namespaces/status"))
	robot := f.As(account)
	f.Patch(admissionConfiguration, `{spec: {userGroups: ["${id}-everyone"]}}`)
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: "${id}-paused"}, spec: {containers: [{name: c, image: pause}]}}`
	everyone := f.Name("everyone")
	f.waitAdmissionRefuses(func() error {
		return f.As("${id}-bob", everyone, "system:masters").TryApply(`{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: "${id}-paused"}}`)
	}, "cordoned")
	f.WaitFor(refTo("ServiceAccount", paused.Name, "default"))

	f.StopServer()
	for patch, message := range map[string]string{
		`{labels: {` + podSecurityLabel + `: privileged}}`:              "manages",
		`{labels: {home: null}}`:                                        "manages",
		`{labels: {trusted: "yes"}}`:                                    "forbiddenLabels",
		`{annotations: {rules.tenure.dev/namespace-labels-kept: home}}`: "only Tenure",
	} {
		f.Refused(robot.TryPatch(web, `{metadata: `+patch+`}`), apierrors.IsForbidden, message)
	}
	f.Refused(robot.TryPatch(web, `{metadata: {labels: {home: other}}}`, "status"), apierrors.IsForbidden, "manages")
	robot.Patch(web, `{metadata: {labels: {colour: red}}}`)
	f.Patch(web, `{metadata: {labels: {trusted: "yes"}}}`)
	controller := f.As("system:serviceaccount:kube-system:replicaset-controller", everyone, "system:masters")
	f.Must(controller.TryApply(pod))
	controller.Patch(web, `{status: {conditions: [{type: Probed, status: "True"}]}}`, "status")
}
