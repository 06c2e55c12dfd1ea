package replica

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

func parseSource(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1"}}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestCopyOf(t *testing.T) {
	const job = "apiVersion: batch/v1, kind: Job, "
	for name, tc := range map[string]struct{ source, want string }{
		"deletion fields go": {
			"kind: Secret, metadata: {name: a, finalizers: [x], deletionTimestamp: t, deletionGracePeriodSeconds: 0}",
			"kind: Secret, metadata: {name: a}",
		},
		"selector keys and tool marks go": {
			"kind: Secret, metadata: {labels: {selected: a, kept: a, helm.toolkit.fluxcd.io/name: a, app.kubernetes.io/managed-by: Helm}, annotations: {argocd.argoproj.io/tracking-id: a, kept: a}}",
			"kind: Secret, metadata: {labels: {kept: a}, annotations: {kept: a}}",
		},
		"another manager's label stays": {source: "kind: Secret, metadata: {labels: {app.kubernetes.io/managed-by: us}}"},
		"addresses and node ports go": {
			"kind: Service, spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], healthCheckNodePort: 30001, ports: [{port: 80, nodePort: 30000}]}",
			"kind: Service, spec: {ports: [{port: 80}]}",
		},
		"a headless Service stays headless":   {source: "kind: Service, spec: {clusterIP: None, clusterIPs: [None]}"},
		"another group's Service is not ours": {source: "apiVersion: example.org/v1, kind: Service, spec: {clusterIP: a}"},
		"only generated secrets go": {
			"kind: ServiceAccount, metadata: {name: ci}, secrets: [{name: ci-token-x7k2p}, {name: git}]",
			"kind: ServiceAccount, metadata: {name: ci}, secrets: [{name: git}]",
		},
		"a claim is unbound": {
			"kind: PersistentVolumeClaim, metadata: {annotations: {pv.kubernetes.io/bind-completed: a}}, spec: {volumeName: a, storageClassName: b}",
			"kind: PersistentVolumeClaim, metadata: {annotations: {}}, spec: {storageClassName: b}",
		},
		"a generated selector goes": {
			job + "spec: {selector: {}, template: {metadata: {labels: {controller-uid: a, app: b}}}}",
			job + "spec: {template: {metadata: {labels: {app: b}}}}",
		},
		"a manual selector stays": {source: job + "spec: {manualSelector: true, selector: {matchLabels: {job-name: a}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			source, want := parseSource(t, tc.source), parseSource(t, tc.source)
			if tc.want != "" {
				want = parseSource(t, tc.want)
			}
			if diff := cmp.Diff(want, copyOf(source, []string{"selected"})); diff != "" {
				t.Errorf("copy (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(parseSource(t, tc.source), source); diff != "" {
				t.Errorf("the source changed:\n%s", diff)
			}
		})
	}
}

func TestReshape(t *testing.T) {
	const basic = "kind: Secret, type: kubernetes.io/basic-auth, "
	for name, tc := range map[string]struct {
		source string
		as     capsule.Reshape
		want   string
	}{
		"bytes that are not text become binaryData": {
			"kind: Secret, type: Opaque, data: {a: aGk=, b: /w==, c: aGk=}",
			capsule.Reshape{Kind: "ConfigMap", Keys: map[string]string{"a": "text", "b": "bytes"}},
			"kind: ConfigMap, data: {text: hi}, binaryData: {bytes: /w==}",
		},
		"keys can be swapped, and an empty value is a value": {
			"kind: ConfigMap, data: {a: '', b: two}",
			capsule.Reshape{Keys: map[string]string{"a": "b", "b": "a"}},
			"kind: ConfigMap, data: {a: two, b: ''}",
		},
		"a type stays while its keys allow it": {
			basic + "data: {username: aGk=, password: aGk=}",
			capsule.Reshape{Keys: map[string]string{"username": "username"}},
			basic + "data: {username: aGk=}",
		},
		"a type goes with its keys": {
			basic + "data: {password: aGk=}",
			capsule.Reshape{Keys: map[string]string{"password": "token"}},
			"kind: Secret, data: {token: aGk=}",
		},
		"part of a token Secret is a plain one": {
			"kind: Secret, type: kubernetes.io/service-account-token, data: {ca.crt: aGk=}",
			capsule.Reshape{Keys: map[string]string{"ca.crt": "ca.crt"}},
			"kind: Secret, data: {ca.crt: aGk=}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := parseSource(t, tc.source+", metadata: {name: a}")
			if err := reshape(got, &tc.as); err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(parseSource(t, tc.want+", metadata: {name: a}"), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
