package e2e

import (
	"encoding/base64"
	"maps"
	"slices"
	"testing"
)

// hourlyReplication applies a GlobalTenantResource for the test's Tenants. It
// resyncs once an hour, so whatever happens sooner was caused by a watch.
func hourlyReplication(f *fixture, spec string, vars ...string) ref {
	f.t.Helper()
	return f.Apply(`
apiVersion: capsule.clastix.io/v1beta2
kind: GlobalTenantResource
metadata: {name: "${id}"}
spec:
  resyncPeriod: 1h
  tenantSelector: {matchLabels: {test: "${id}"}}`+spec, vars...)
}

// contentLabels are an object's labels without the engine's.
func contentLabels(o object) map[string]string {
	labels := o.GetLabels()
	for _, key := range []string{
		"projectcapsule.dev/created-by", "projectcapsule.dev/managed-by",
		"projectcapsule.dev/protected-by", "protection.projectcapsule.dev/replications",
		"projectcapsule.dev/tenant", "capsule.clastix.io/managed-by",
	} {
		delete(labels, key)
	}
	return labels
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestCopyLeavesBehindWhatTiesItsSource(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	f.Namespace("src")
	owner := f.Get(refTo("Namespace", "", "${id}-src"))
	f.Apply(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: ${id}-src
  finalizers: [example.org/hold]
  ownerReferences: [{apiVersion: v1, kind: Namespace, name: "${id}-src", uid: "${uid}"}]
  labels: {share: "yes", ring: a, kept: source, tier: source, app.kubernetes.io/instance: app, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: apps}
  annotations: {kept: source, argocd.argoproj.io/tracking-id: app, meta.helm.sh/release-name: app, kubectl.kubernetes.io/last-applied-configuration: "{}"}
data: {text: "{{namespace}}"}
---
{apiVersion: v1, kind: Service, metadata: {name: open, namespace: "${id}-src"}, spec: {type: NodePort, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless, namespace: "${id}-src"}, spec: {clusterIP: None}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once, namespace: "${id}-src"}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}
`, "uid", string(owner.GetUID()))
	source := refTo("ConfigMap", "${id}-src", "settings")
	f.Delete(source) // The finalizer keeps it, now with deletion fields.
	version := f.Get(source).GetResourceVersion()

	f.WaitReady(hourlyReplication(f, `
  resources:
    - additionalMetadata:
        labels: {tier: "{{tenant.name}}", capsule.clastix.io/managed-by: x, projectcapsule.dev/created-by: resource-permit}
        annotations: {"for-{{namespace}}": "{{ $other }}"}
      namespacedItems:
        - {kind: ConfigMap, namespace: "${id}-src", selector: {matchLabels: {share: "yes"}, matchExpressions: [{key: ring, operator: Exists}]}}
        - {kind: Service, namespace: "${id}-src"}
        - {apiVersion: batch/v1, kind: Job, namespace: "${id}-src", name: once}
      rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: raw}}]
      generators: [{template: "{apiVersion: v1, kind: ConfigMap, metadata: {name: generated, labels: null}}"}]
`))
	copied := f.Get(refTo("ConfigMap", "${id}-web", "settings"))
	f.Equal("data", copied.Data(), map[string]string{"text": "{{namespace}}"})
	f.Equal("labels", contentLabels(copied), map[string]string{"kept": "source", "tier": f.Name("shop")})
	f.Equal("created-by", copied.GetLabels()["projectcapsule.dev/created-by"], "resources")
	f.Equal("annotations", slices.Sorted(maps.Keys(copied.GetAnnotations())),
		[]string{"for-" + f.Name("web"), "kept", "tenure.dev/protector", "tenure.dev/target", "tenure.dev/writers"})
	for _, field := range []string{"finalizers", "ownerReferences", "deletionTimestamp"} {
		f.Equal(field, copied.Field("metadata", field), nil)
	}
	for _, name := range []string{"raw", "generated"} {
		made := f.Get(refTo("ConfigMap", "${id}-web", name))
		f.Equal(name+" labels", contentLabels(made), map[string]string{"tier": f.Name("shop")})
		f.Equal(name+" annotation", made.GetAnnotations()["for-"+f.Name("web")], "{{ $other }}")
	}
	// The cluster would have refused a second use of an address, a node port or a Job's selector.
	f.Equal("service type", f.Get(refTo("Service", "${id}-web", "open")).Text("spec", "type"), "NodePort")
	f.Equal("headless", f.Get(refTo("Service", "${id}-web", "headless")).Text("spec", "clusterIP"), "None")
	job := f.Get(refTo("Job.batch", "${id}-web", "once"))
	f.Equal("job selector", job.Text("spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"), string(job.GetUID()))
	f.Equal("source version", f.Get(source).GetResourceVersion(), version)
}

func TestCopyListsPickTheirSources(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "a", "b", "c")
	f.Namespace("src")
	f.WaitFor(refTo("ConfigMap", "${id}-src", "kube-root-ca.crt"))
	f.Apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: "${id}-b", labels: {share: "${id}"}}, data: {from: b}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: "${id}-a", labels: {share: "${id}"}}, data: {from: a}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: twice, namespace: "${id}-src"}, data: {from: src}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: plain, namespace: "${id}-src"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a-copy, namespace: "${id}-src", labels: {projectcapsule.dev/created-by: resources}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: old-copy, namespace: "${id}-src", labels: {capsule.clastix.io/resources: x}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: "${id}-src"}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, namespace: "${id}-src", annotations: {kubernetes.io/service-account.name: robot}}}
`)
	parent := f.WaitReady(hourlyReplication(f, `
  resources:
    - policy: {creation: Merge, force: true}
      namespacedItems:
        - {kind: ConfigMap, selector: {matchLabels: {share: "${id}"}}}
        - {kind: ConfigMap, namespace: "${id}-src"}
        - {kind: Secret, namespace: "${id}-src", optional: false}
    - namespacedItems: [{kind: ConfigMap, namespace: "${id}-src", name: twice}]
`))
	var got []string
	for _, it := range parent.Items() {
		got = append(got, it.Namespace[len(f.ID)+1:]+"/"+it.Name)
	}
	f.Equal("items", got, []string{"a/plain", "b/plain", "c/plain", "c/twice"})
	for namespace, want := range map[string]string{"a": "a", "b": "b", "c": "a"} {
		f.Equal("content in "+namespace, f.Get(refTo("ConfigMap", f.Name(namespace), "twice")).Text("data", "from"), want)
	}
}

func TestCopyFollowsItsSourceAtOnce(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "a", "b", "c")
	f.Namespace("src")
	source := f.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: "${id}-src"}, stringData: {password: first}}`)
	parent := hourlyReplication(f, `
  resources:
    - namespacedItems:
        - {kind: Secret, namespace: "${id}-src", name: login}
        - {kind: ConfigMap, namespace: "${id}-src", selector: {matchLabels: {share: "yes"}}}
`)
	f.WaitReady(parent)
	f.Patch(source, `{stringData: {password: second}}`)
	for _, namespace := range []string{"a", "b", "c"} {
		f.WaitText(refTo("Secret", f.Name(namespace), "login"), inBase64("second"), "data", "password")
	}
	f.Eventually(func() error {
		reads := 0
		for _, request := range f.Requests(source) {
			if request.Verb == "get" {
				reads++
			}
		}
		return differs("reads of two versions of the source", reads, 2)
	})

	listed := f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: late, namespace: "${id}-src", labels: {share: "yes"}}}`)
	f.WaitFor(refTo("ConfigMap", "${id}-a", "late"))
	f.Patch(listed, `{metadata: {labels: {share: "no"}}}`)
	f.WaitGone(refTo("ConfigMap", "${id}-a", "late"))

	// A source that is replaced leaves no gap.
	copied := refTo("Secret", "${id}-a", "login")
	uid := f.Get(copied).GetUID()
	f.Delete(source)
	f.Resync(parent)
	f.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: "${id}-src"}, stringData: {password: third}}`)
	f.Equal("uid", f.WaitText(copied, inBase64("third"), "data", "password").GetUID(), uid)

	// One that stays away takes its copies along.
	f.Patch(parent, `{spec: {resyncPeriod: 1s}}`)
	f.Delete(source)
	f.WaitGone(copied)
	f.WaitReady(parent)
}

func TestCopyLoadErrorsChangeNothing(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	f.Namespace("src")
	f.ServiceAccount("${id}-src", "copier", allow("*", "configmaps"))
	f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: source, namespace: "${id}-src"}, data: {a: b}}`)
	const spec = `
  serviceAccount: {namespace: "${id}-src", name: copier}
  resources:
    - rawItems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "${raw}"}}]
    - namespacedItems: [${entry}]
`
	f.WaitReady(hourlyReplication(f, spec, "raw", "before", "entry", `{kind: ConfigMap, namespace: "${id}-src", name: absent}`))
	for entry, want := range map[string]string{
		`{kind: ConfigMap, name: source}`:                                             "named without a namespace",
		`{kind: ConfigMap, namespace: "${id}-src", name: absent, optional: false}`:    "ConfigMap ${id}-src/absent not found",
		`{kind: Secret, namespace: "${id}-src", name: absent, optional: true}`:        "forbidden",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: view}`:   "cluster-scoped kind rbac.authorization.k8s.io/v1/ClusterRole is not allowed",
		`{kind: ConfigMap, namespace: "${id}-src", name: source, as: {keys: {x: z}}}`: `has no key "x"`,
	} {
		f.WaitFailed(hourlyReplication(f, spec, "raw", "after", "entry", entry), want, "resources[1].namespacedItems[0]", "${id}-web")
		f.Get(refTo("ConfigMap", "${id}-web", "before"))
		f.Must(f.Absent(refTo("ConfigMap", "${id}-web", "after")))
	}

	// An unknown kind fails alone, and holds back only the cleanup.
	parent := hourlyReplication(f, `
  serviceAccount: {namespace: "${id}-src", name: copier}
  resources:
    - rawItems:
        - {apiVersion: v1, kind: ConfigMpa, metadata: {name: before}}
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: after}}
`)
	f.WaitFailed(parent, "applying of 1 resources failed")
	f.Get(refTo("ConfigMap", "${id}-web", "before"))
	f.Get(refTo("ConfigMap", "${id}-web", "after"))
}

func TestCopyReadsStayInTheTenant(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "home", "web")
	f.Tenant("other", "away")
	// The account may read anywhere, so only the boundary stops it.
	f.ServiceAccount("${id}-home", "copier", allow("*", "configmaps"), allow("get,list", "namespaces"))
	for _, namespace := range []string{"home", "web", "away"} {
		f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "of-${n}", namespace: "${id}-${n}"}}`, "n", namespace)
	}
	const manifest = `
apiVersion: capsule.clastix.io/v1beta2
kind: TenantResource
metadata: {name: copies, namespace: "${id}-home"}
spec:
  serviceAccount: {name: copier}
  resources: [${block}]
`
	f.WaitReady(f.Apply(manifest, "block", `{namespacedItems: [{kind: ConfigMap, name: of-home}, {kind: ConfigMap, name: of-web, namespace: "${id}-web"}]}`))
	f.Get(refTo("ConfigMap", "${id}-web", "of-home"))
	f.Get(refTo("ConfigMap", "${id}-home", "of-web"))

	const crossing = "cross-namespace selection is not allowed"
	for block, want := range map[string]string{
		`{namespacedItems: [{kind: ConfigMap, name: of-away, namespace: "${id}-away"}]}`:      crossing,
		`{context: {resources: [{kind: ConfigMap, name: of-away, namespace: "${id}-away"}]}}`: crossing,
		`{context: {resources: [{kind: ConfigMap, namespace: "{{tenant.name}}"}]}}`:           crossing,
		`{context: {resources: [{kind: Namespace}]}}`:                                         "cluster-scoped kind v1/Namespace is not allowed",
	} {
		f.WaitFailed(f.Apply(manifest, "block", block), want)
	}
	f.Equal("requests for the other Tenant's object", len(f.Requests(refTo("ConfigMap", "${id}-away", "of-away"))), 0)
}

func TestCopyIsReshaped(t *testing.T) {
	f := parallel(t)
	f.Tenant("shop", "web")
	f.Namespace("src")
	f.Apply(`
{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: ca, namespace: "${id}-src"}, stringData: {tls.crt: public, tls.key: private}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: mixed, namespace: "${id}-src"}, data: {text: hi}, binaryData: {bytes: /w==}}
`)
	f.WaitReady(hourlyReplication(f, `
  resources:
    - namespacedItems:
        - {kind: Secret, namespace: "${id}-src", name: ca, as: {name: renamed}}
        - {kind: Secret, namespace: "${id}-src", name: ca, as: {name: narrowed, keys: {tls.crt: tls.crt}}}
        - {kind: Secret, namespace: "${id}-src", name: ca, as: {kind: ConfigMap, keys: {tls.crt: ca.pem}}}
        - {kind: ConfigMap, namespace: "${id}-src", name: mixed, as: {kind: Secret}}
`))
	f.Equal("type", f.Get(refTo("Secret", "${id}-web", "renamed")).Text("type"), "kubernetes.io/tls")
	f.Equal("narrowed", f.Get(refTo("Secret", "${id}-web", "narrowed")).Data(), map[string]string{"tls.crt": inBase64("public")})
	f.Equal("as a ConfigMap", f.Get(refTo("ConfigMap", "${id}-web", "ca")).Data(), map[string]string{"ca.pem": "public"})
	f.Equal("as a Secret", f.Get(refTo("Secret", "${id}-web", "mixed")).Data(), map[string]string{"text": inBase64("hi"), "bytes": "/w=="})
	f.Must(f.Absent(refTo("Secret", "${id}-web", "ca")))
}
