package apply

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/marks"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestClean(t *testing.T) {
	const helm = `{metadata: {labels: {app.kubernetes.io/managed-by: Helm}}}`
	const custom = `{apiVersion: example.com/v1, kind: Secret, metadata: {}, stringData: {a: b}}`
	for name, c := range map[string]struct {
		family   marks.Family
		in, want string
	}{
		"what the cluster sets": {
			in:   `{status: {a: b}, metadata: {name: a, uid: u, resourceVersion: "1", generation: 1, creationTimestamp: t, managedFields: [], ownerReferences: []}}`,
			want: `{metadata: {name: a}}`,
		},
		"marks": {
			in: `{metadata: {labels: {a: b, projectcapsule.dev/created-by: x, capsule.clastix.io/resources: x, capsule.clastix.io/managed-by: x},
				annotations: {tenure.dev/writers: x, kubectl.kubernetes.io/last-applied-configuration: x}}}`,
			want: `{metadata: {labels: {a: b}}}`,
		},
		"a replication passes managed-by through": {family: marks.Replications, in: helm, want: helm},
		"a permit does not":                       {family: marks.Permits, in: helm, want: `{metadata: {}}`},
		"null timestamps at any depth": {
			in:   `{metadata: {}, spec: [{a: {creationTimestamp: null}}, {creationTimestamp: t}]}`,
			want: `{metadata: {}, spec: [{a: {}}, {creationTimestamp: t}]}`,
		},
		"stringData wins over data": {
			in:   `{apiVersion: v1, kind: Secret, metadata: {}, data: {a: eA==, b: eA==}, stringData: {a: z}}`,
			want: `{apiVersion: v1, kind: Secret, metadata: {}, data: {a: eg==, b: eA==}}`,
		},
		"another group's Secret": {in: custom, want: custom},
	} {
		object := parse(t, strings.ReplaceAll(c.in, "\t", " "))
		if err := Clean(object, c.family); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		equal(t, name, object.Object, parse(t, c.want).Object)
	}
}

func TestCleanNamesTheFieldAndNotItsValue(t *testing.T) {
	for fields, want := range map[string]string{
		`metadata: "4711"`:                       "metadata",
		`metadata: {labels: "4711"}`:             "metadata.labels",
		`metadata: {}, stringData: "4711"`:       "stringData",
		`metadata: {}, stringData: {pin: 4711}`:  "stringData[pin]",
		`metadata: {}, data: {pin: "4711 text"}`: "data[pin]",
	} {
		err := Clean(parse(t, "{apiVersion: v1, kind: Secret, "+fields+"}"), marks.Replications)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "4711") {
			t.Errorf("%s: got %v", fields, err)
		}
	}
}

func TestRedact(t *testing.T) {
	// The values are "hunter2\n" and `a"b"c`.
	secrets := []*unstructured.Unstructured{parse(t, `{data: {a: aHVudGVyMgo=, b: YSJiImM=}}`)}
	for message, want := range map[string]string{
		`data[a]: Invalid value: "x\"y": too short`:           `data[a]: Invalid value: REDACTED: too short`,
		`a: Unsupported value: {"k":1}: no, b: Not found: 12`: `a: Unsupported value: REDACTED: no, b: Not found: REDACTED`,
		`a: Invalid value: []string{"x"}: no`:                 `a: Invalid value: REDACTED`,
		`.data.a: expected string, got &{pin}`:                `.data.a: expected string, got REDACTED`,
		`denied: hunter2, aHVudGVyMgo=, a"b"c and a\"b\"c`:    `denied: REDACTED, REDACTED, REDACTED and REDACTED`,
		`secrets "db" is forbidden`:                           `secrets "db" is forbidden`,
	} {
		equal(t, message, redact(message, secrets), want)
	}
	equal(t, "with no Secret involved", redact(`Invalid value: "x"`, nil), `Invalid value: "x"`)
}

func TestTruncateKeepsWholeCharacters(t *testing.T) {
	equal(t, "at the limit", Truncate("ééé", 6), "ééé")
	equal(t, "over it", Truncate("éééé", 6), "é...")
}
