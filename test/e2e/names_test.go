package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/client"
)

const neighbourCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: "${plural}.${group}"}
spec:
  group: ${group}
  scope: Cluster
  names: {kind: "${kind}", plural: "${plural}"}
  versions:
    - {name: "${version}", served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// neighbour gives the variables of neighbourCRD.
func neighbour(kind, group, version string) []string {
	return []string{"kind", kind, "plural", strings.ToLower(kind) + "s", "group", group, "version", version}
}

// parentsOfOwnKinds has a replication and a window whose targets are permit templates, and a ConfigMap.
const parentsOfOwnKinds = `
apiVersion: tenure.dev/v1
kind: GlobalTenantResource
metadata: {name: shared}
spec:
  resources:
    - policy: {protect: true}
      rawItems:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: note}}
        - apiVersion: addons.projectcapsule.dev/v1beta2
          kind: ResourcePermitTemplate
          metadata: {name: copied}
          spec: {impersonation: {name: granter}, resources: [{targets: [{apiVersion: v1, kind: ConfigMap, metadata: {name: granted}}]}]}
---
apiVersion: tenure.dev/v1
kind: ChangeWindow
metadata: {name: night}
spec:
  namespaceSelectors: [{matchLabels: {kubernetes.io/metadata.name: "${id}"}}]
  serviceAccount: {namespace: tenure-system, name: tenure-executor}
  periods: [{name: now, start: "2020-01-01T00:00:00Z", end: "2100-01-01T00:00:00Z"}]
  targets: [{name: templates, apiVersion: addons.projectcapsule.dev/v1beta2, kind: ResourcePermitTemplate, selector: {matchLabels: {sleeps: "true"}}}]
  actions:
    - name: mark
      targets: [templates]
      onStart: {apply: {template: "metadata: {labels: {state: asleep}}"}}
      onEnd: {apply: {template: "metadata: {labels: {state: awake}}"}}
`

// exemptsFromNight is a permit's target that is a ChangeWindow.
const exemptsFromNight = `{policy: {creation: Merge, protect: false}, targets: [{apiVersion: tenure.dev/v1, kind: ChangeWindow, metadata: {name: night},
  spec: {exemptNamespaces: [{name: elsewhere, until: "${until}", reason: test}]}}]}`

func (s *helmSite) kubectl(args ...string) string {
	s.t.Helper()
	out, err := s.run(s.plane.Kubectl(), s.expandAll(args)...)
	s.Must(err)
	return out
}

func TestInstallsBesideCRDsAndFollowsAChangeOfName(t *testing.T) {
	s := newHelmSite(t)
	plugin := filepath.Join(filepath.Dir(tenureBinary), "kubectl-tenure")
	s.Apply(neighbourCRD, neighbour("Tenant", "capsule.clastix.io", "v1beta2")...)
	addOn := s.Apply(neighbourCRD, neighbour("Provider", "addons.projectcapsule.dev", "v1alpha1")...)
	s.WaitText(refTo("APIService", "", "v1alpha1.addons.projectcapsule.dev"), "v1alpha1", "spec", "version")

	replications := s.Apply(neighbourCRD, neighbour("TenantResource", "capsule.clastix.io", "v1beta2")...)
	_, err := s.tryHelm("install", "tenure", chartPath, "--dry-run=server", "--set=names.replications=capsule")
	s.Contains(fmt.Sprint(err), "set names.replications=tenure")
	s.Delete(replications)
	s.WaitGone(replications)

	s.Contains(s.helm("install", "tenure", chartPath, "--create-namespace"),
		"replications  tenure.dev/v1", "permits       addons.projectcapsule.dev/v1beta2", "windows       tenure.dev/v1")
	s.startServer()
	s.Equal("our names", s.Get(refTo("APIService", "", "v1.tenure.dev")).GetAnnotations()["tenure.dev/serves"], "replications,windows")
	for _, name := range s.registered() {
		if strings.Contains(name, "tenure-namespace") || strings.Contains(name, "tenure-rules") || strings.HasPrefix(name, "Mutating") {
			t.Errorf("%s is registered beside Capsule", name)
		}
	}
	s.Must(s.Absent(refTo("ClusterRole", "", "capsule-namespace-provisioner")))
	s.Must(s.Absent(refTo("ClusterRoleBinding", "", "tenure-namespace-provisioner")))
	if role := s.kubectl("get", "clusterroles", "-l=app.kubernetes.io/name=tenure", "-o=jsonpath={..apiGroups}"); strings.Contains(role, "capsule.clastix.io") {
		t.Errorf("the chart's roles name Capsule's group: %s", role)
	}

	desk := newPermitDesk(s.fixture)
	s.Apply(`{apiVersion: capsule.clastix.io/v1beta2, kind: Tenant, metadata: {name: oak}, spec: {}}`)
	s.Patch(refTo("Namespace", "", s.ID), `{metadata: {labels: {capsule.clastix.io/tenant: oak}}}`)
	s.Grant(desk.account, "", allow("get,patch", "changewindows.tenure.dev"), allow("get,patch", "changewindows.addons.projectcapsule.dev"))
	exemption := strings.Replace(exemptsFromNight, "${until}", time.Now().UTC().Add(time.Hour).Format(time.RFC3339), 1)
	template := desk.offerGlobally(`resources: [{targets: [` + permitBinding + `]}, ` + exemption + `]`)
	s.Patch(desk.offer("sleeper", grantsNote), `{metadata: {labels: {sleeps: "true"}}}`)
	parents := filepath.Join(s.home, "parents.yaml")
	s.Must(os.WriteFile(parents, []byte(s.Expand(parentsOfOwnKinds)), 0o600))
	s.kubectl("apply", "-f", parents)
	s.kubectl("wait", "--for=condition=Ready", "globaltenantresource/shared")
	s.WaitText(desk.local("ResourcePermitTemplate", "sleeper"), "asleep", "metadata", "labels", "state")
	desk.granted(template, "look")
	s.Grant("${id}-author", "", allow("*", "*.tenure.dev"), allow("impersonate", "serviceaccounts"))
	preview, err := s.run(plugin, "diff", "-f", parents, "--as="+s.ID+"-author")
	s.Must(err)
	s.Contains(preview, "2 unchanged.")
	hidden := neighbour("Widget", "addons.projectcapsule.dev", "v1beta2")
	s.Refused(s.TryApply(neighbourCRD, hidden...), apierrors.IsForbidden, "--permits-name=tenure", "names.permits=tenure")

	// Permits take our name, and windows take Capsule's.
	const identities = `-o=jsonpath={range .items[*]}{.kind} {.metadata.uid} {.metadata.generation}{"\n"}{end}`
	const versions = `-o=jsonpath={.items[*].metadata.resourceVersion}`
	stored := []string{"get", "-n", "${id}", "globaltenantresources,changewindows,resourcepermits,resourcepermittemplates", identities}
	targets := []string{"get", "-n", "${id}", "configmap/note", "rolebinding/look", "resourcepermittemplate/copied", versions}
	storedBefore, targetsBefore := s.kubectl(stored...), s.kubectl(targets...)
	s.Delete(addOn)
	s.WaitGone(addOn)
	s.helm("upgrade", "tenure", chartPath, "--set=names.permits=tenure", "--set=names.windows=capsule")
	s.startServer()
	s.Eventually(func() error { return s.TryApply(neighbourCRD, hidden...) })
	s.WaitText(refTo("APIService", "", "v1beta2.addons.projectcapsule.dev"), "", "spec", "service")
	s.Must(os.RemoveAll(filepath.Join(s.home, ".kube")))
	s.Equal("the stored objects", s.kubectl(stored...), storedBefore)

	log, _ := s.run(tenureBinary, "uninstall", "--dry-run")
	s.Contains(log, "ResourcePermit ${id}/look is Active", "ChangeWindow night owes a restore")
	s.Equal("the targets", s.kubectl(targets...), targetsBefore)
	out, _ := s.run(s.plane.Kubectl(), "delete", "-n", s.ID, "resourcepermittemplate/copied")
	s.Contains(out, "protected")

	// The shipped roles, the plugin and the client follow, and so do claims and the journal.
	_, err = s.run(plugin, "expire", "look", "-n", s.ID, "--as="+s.ID+"-lead", "--as-group=leads")
	s.Must(err)
	s.WaitGone(desk.local("RoleBinding", "look"))
	typed, err := client.NewForConfig(s.Config)
	s.Must(err)
	s.Eventually(func() error {
		window, err := typed.AddonsV1alpha1().ChangeWindows().Get(s.Ctx(), "night", metav1.GetOptions{})
		if err != nil {
			return err
		}
		return differs("exemptions", len(window.Spec.ExemptNamespaces), 0)
	})
	s.Must(typed.AddonsV1alpha1().ChangeWindows().Delete(s.Ctx(), "night", metav1.DeleteOptions{}))
	s.Must(typed.CapsuleV1beta2().GlobalTenantResources().Delete(s.Ctx(), "shared", metav1.DeleteOptions{}))
	s.Eventually(func() error {
		left, err := typed.AddonsV1beta2().ResourcePermitTemplates(s.ID).List(s.Ctx(), metav1.ListOptions{})
		var states []string
		for _, template := range left.Items {
			states = append(states, template.Name+" "+template.Labels["state"])
		}
		return differs(fmt.Sprintf("templates (%v)", err), states, []string{"sleeper awake"})
	})
	s.Equal("what the Events of the permit's end are about",
		s.kubectl("get", "events", "-n", "${id}", "--field-selector=involvedObject.kind=ResourcePermit,reason=ResourcePermitExpired", "-o=jsonpath={.items[*].involvedObject.apiVersion}"),
		"tenure.dev/v1")
}
