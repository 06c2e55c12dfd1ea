package tenantspec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

func container(name, image string) string {
	return fmt.Sprintf("{name: %s, image: %q, imagePullPolicy: Always}", name, image)
}

func podWith(image, further string) string {
	return fmt.Sprintf("spec: {containers: [%s], %s}", container("app", image), further)
}

func TestFieldsThatLimitNothingLeaveNoMarks(t *testing.T) {
	marks := marksOf(t, `imagePullPolicies: [], nodeSelector: {}, podOptions: {}, gatewayOptions: {},
serviceOptions: {allowedServices: {nodePort: true}, forbiddenLabels: {}}, ingressOptions: {allowWildcardHostnames: true, hostnameCollisionScope: Disabled}`)
	if diff := cmp.Diff(capsule.AdditionalMetadata{}, marks); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsSurviveTheMarks(t *testing.T) {
	marks := marksOf(t, `podOptions: {additionalMetadata: {annotations: {a: "x=1,y=%2C\n", b: ""}}}`)
	if diff := cmp.Diff(map[string]string{"a": "x=1,y=%2C\n", "b": ""}, tenantspec.ReadDefaults(marks.Annotations).Pod.Annotations); diff != "" {
		t.Error(diff)
	}
}

func TestImages(t *testing.T) {
	const good, bad = "quay.io/app", "evil.io/app"
	cached := func(image string) string { return strings.Replace(podWith(image, ""), "Always", "Never", 1) }
	const mirror = "metadata: {annotations: {kubernetes.io/config.mirror: x}}, "
	judge(t, `containerRegistries: {allowed: [quay.io, "localhost:5000", library], allowedRegex: '^r\d\.io$'}, imagePullPolicies: [Always]`, "pods",
		write{name: "listed", object: podWith(good, "")},
		write{name: "with a port", object: podWith("localhost:5000/app:1", "")},
		write{name: "matched", object: podWith("r1.io/team/app@sha256:00", "")},
		write{name: "another registry", object: podWith(bad, ""),
			refusal: `spec.containerRegistries of the Tenant oil allows only library, localhost:5000, quay.io and what matches ^r\d\.io$`},
		write{name: "a longer host", object: podWith("quay.io.evil.io/app", ""), refusal: "containerRegistries"},
		write{name: "a short name", object: podWith("quay.io", ""), refusal: "must name its registry"},
		write{name: "a path without a registry", object: podWith("library/busybox", ""), refusal: "must name its registry"},
		write{name: "init container", object: podWith(good, "initContainers: ["+container("init", bad)+"]"), refusal: "containerRegistries"},
		write{name: "image volume", object: podWith(good, "volumes: [{name: a}, {name: b, image: {reference: "+bad+", pullPolicy: Always}}]"), refusal: "containerRegistries"},
		write{name: "pull policy of a volume", object: podWith(good, "volumes: [{name: b, image: {reference: "+good+", pullPolicy: Never}}]"), refusal: "imagePullPolicies"},
		write{name: "ephemeral container with an image that is there already", resource: "pods/ephemeralcontainers",
			old: podWith(bad, ""), object: podWith(bad, "ephemeralContainers: ["+container("debug", bad)+"]"), refusal: "containerRegistries"},
		write{name: "changed image", old: podWith(good, ""), object: podWith(bad, ""), refusal: "containerRegistries"},
		write{name: "an older Pod is edited", old: cached(bad), object: "metadata: {labels: {a: b}}, " + cached(bad)},
		write{name: "pull policy", object: cached(good), refusal: "spec.imagePullPolicies of the Tenant oil allows only Always"},
		write{name: "new image under an older pull policy", old: cached(good), object: cached(good + ":2"), refusal: "imagePullPolicies"},
		write{name: "a node's mirror Pod", group: "system:nodes", object: mirror + podWith(bad, "")},
		write{name: "a user's mirror Pod", object: mirror + podWith(bad, ""), refusal: "containerRegistries"},
	)
}

func TestSchedulingOfPods(t *testing.T) {
	with := func(fields string) string { return podWith("app", fields) }
	judge(t, `priorityClasses: {default: usual, matchLabels: {a: b}}, runtimeClasses: {allowed: [kata]}, nodeSelector: {pool: oil}`, "pods",
		write{name: "no defaults, as in an outage", object: with("")},
		write{name: "the cluster's default, as in an outage", object: with("priorityClassName: global")},
		write{name: "all named", object: with("priorityClassName: usual, runtimeClassName: kata, nodeSelector: {pool: oil, disk: ssd}")},
		write{name: "selected priority", object: with("priorityClassName: selected")},
		write{name: "another priority", object: with("priorityClassName: high"), refusal: "allows only selected, usual (it selects classes by the labels a=b)"},
		write{name: "the status counts only for a selector", object: with("runtimeClassName: selected"), refusal: "runtimeClasses"},
		write{name: "other nodes", object: with("nodeSelector: {pool: gas}"), refusal: `spec.nodeSelector of the Tenant oil sets pool="oil"`},
	)
	judge(t, `priorityClasses: {allowed: [low]}`, "pods",
		write{name: "the cluster's default where the Tenant has none", object: with("priorityClassName: global"), refusal: "allows only low"})
}

func TestMetadataOfPods(t *testing.T) {
	judge(t, `podOptions: {additionalMetadata: {labels: {team: oil}, annotations: {note: "a,b%"}}}`, "pods/status",
		write{name: "the Tenant's values", object: `metadata: {labels: {team: oil, a: b}, annotations: {note: "a,b%"}}`},
		write{name: "another label", old: "metadata: {labels: {team: oil}}", object: "metadata: {labels: {team: gas}}", refusal: `team="oil"`},
		write{name: "another annotation", object: `metadata: {annotations: {note: "a%2Cb%25"}}`, refusal: "additionalMetadata.annotations"},
		write{name: "an older value stays", old: "metadata: {labels: {team: gas}}", object: "metadata: {labels: {team: gas, a: b}}"},
	)
}

func TestClassesOfClaimsAndGateways(t *testing.T) {
	const limit = "{allowed: [good], allowedRegex: '^(ssd-.*)?$'}"
	const beta = "metadata: {annotations: {volume.beta.kubernetes.io/storage-class: bad}}, "
	judge(t, "storageClasses: "+limit+", deviceClasses: "+limit+", gatewayOptions: {allowedClasses: "+limit+"}", "persistentvolumeclaims",
		write{name: "matched", object: "spec: {storageClassName: ssd-1}"},
		write{name: "another class", object: "spec: {storageClassName: bad}", refusal: `the StorageClass "bad" is refused`},
		write{name: "no class", object: "spec: {}", refusal: `the StorageClass ""`},
		write{name: "the annotation", object: beta + "spec: {storageClassName: good}", refusal: `"bad"`},
		write{name: "an older claim is bound", old: "spec: {}", object: "spec: {volumeName: a}"},
		write{name: "devices", resource: "resourceclaims", object: "spec: {devices: {requests: [{exactly: {deviceClassName: good}}, {firstAvailable: [{deviceClassName: good}]}]}}"},
		write{name: "no devices", resource: "resourceclaims", object: "spec: {}"},
		write{name: "a later request", resource: "resourceclaims", refusal: `the DeviceClass "bad"`,
			object: "spec: {devices: {requests: [{exactly: {deviceClassName: good}}, {firstAvailable: [{deviceClassName: good}, {deviceClassName: bad}]}]}}"},
		write{name: "a template of v1beta1", resource: "resourceclaimtemplates", object: "spec: {spec: {devices: {requests: [{deviceClassName: bad}]}}}", refusal: `"bad"`},
		write{name: "gateway", resource: "gateways", object: "spec: {gatewayClassName: good}"},
		write{name: "changed gateway", resource: "gateways", old: "spec: {gatewayClassName: good}", object: "spec: {gatewayClassName: bad}", refusal: `the GatewayClass "bad"`},
	)
}

func TestServices(t *testing.T) {
	const plain = "spec: {type: ClusterIP}"
	judge(t, `serviceOptions: {allowedServices: {nodePort: false}, externalIPs: {allowed: []}, additionalMetadata: {labels: {lb/team: oil}},
forbiddenLabels: {deniedRegex: ^lb/}, forbiddenAnnotations: {denied: [public]}}`, "services",
		write{name: "another type", object: "spec: {type: LoadBalancer}"},
		write{name: "forbidden type", old: plain, object: "spec: {type: NodePort}", refusal: "allows only ClusterIP, ExternalName, LoadBalancer"},
		write{name: "an older type", old: "spec: {type: NodePort}", object: "spec: {type: NodePort, selector: {a: b}}"},
		write{name: "no external IP is allowed", object: "spec: {type: ClusterIP, externalIPs: [192.0.2.1]}", refusal: "allows none"},
		write{name: "the Tenant's own label", object: "metadata: {labels: {lb/team: oil, a: b}}, " + plain},
		write{name: "label through status", resource: "services/status", old: plain, object: "metadata: {labels: {lb/x: a}}, " + plain, refusal: `the label "lb/x"`},
		write{name: "changed annotation", old: "metadata: {annotations: {public: a}}, " + plain, object: "metadata: {annotations: {public: b}}, " + plain, refusal: "all keys but public"},
	)
}

func TestExternalIPs(t *testing.T) {
	var writes []write
	for refusal, addresses := range map[string]string{
		"": "192.0.2.16 192.0.2.31 9.255.0.1 198.51.100.7 2001:db8::1 2001:DB8:1:ffff:0:0:0:0 2001:db8:1:: ::2",
		"externalIPs": "192.0.2.15 192.0.2.32 192.0.2.160 192.0.2.2 90.0.0.1 198.51.100.70 192.0.2.020 2001:db8:2:: 2001::db8:1 " +
			"::ffff:192.0.2.16 ::ffff:c000:210",
	} {
		for address := range strings.FieldsSeq(addresses) {
			writes = append(writes, write{name: address, object: fmt.Sprintf("spec: {externalIPs: [%q]}", address), refusal: refusal})
		}
	}
	judge(t, `serviceOptions: {externalIPs: {allowed: [192.0.2.20/28, 9.0.0.0/8, 198.51.100.7, "2001:db8::/47", "::/64"]}}`, "services", writes...)
}

func TestIngresses(t *testing.T) {
	with := func(rules string) string { return "spec: {ingressClassName: web, rules: [" + rules + "]}" }
	annotated := func(class string) string {
		return "metadata: {annotations: {kubernetes.io/ingress.class: " + class + "}}, "
	}
	judge(t, `ingressOptions: {allowedClasses: {allowed: [web]}, allowedHostnames: {allowedRegex: '\.oil\.org$'}}`, "ingresses",
		write{name: "allowed", object: with("{host: a.oil.org}")},
		write{name: "class by annotation", object: annotated("web") + "spec: {rules: [{host: a.oil.org}]}"},
		write{name: "two classes", resource: "ingresses/status", old: with("{host: a.oil.org}"), object: annotated("other") + with("{host: a.oil.org}"), refusal: `"other"`},
		write{name: "another host", object: with("{host: a.oil.org}, {host: gas.org}"), refusal: `the host "gas.org"`},
		write{name: "an older host stays", old: with("{host: gas.org}"), object: with("{host: gas.org}, {host: a.oil.org}")},
		write{name: "no host", object: with("{}"), refusal: `the host ""`},
		write{name: "only a default backend", object: "spec: {ingressClassName: web}", refusal: `the host ""`},
		write{name: "wildcard", object: with(`{host: "*.oil.org"}`), refusal: "allowWildcardHostnames"},
	)
	judge(t, `imagePullPolicies: [Always]`, "ingresses", write{name: "wildcard without ingressOptions", object: with(`{host: "*.oil.org"}`)})
}

func TestLongestListsStayWithinTheCostLimits(t *testing.T) {
	repeat := func(n int, format string) string {
		entries := make([]string, n)
		for i := range entries {
			entries[i] = fmt.Sprintf(format, i/256, i%256)
		}
		return strings.Join(entries, ", ")
	}
	names, regex := repeat(1024, "n%d-%d.example.org"), "'example|"+strings.Repeat("x", 4088)+"'"
	list := "{allowed: [" + names + "], allowedRegex: " + regex + "}"
	judge(t, "containerRegistries: "+list+", ingressOptions: {allowedHostnames: "+list+"}, serviceOptions: {externalIPs: {allowed: ["+repeat(1024, "10.%d.%d.0/24")+
		"]}, forbiddenAnnotations: {denied: ["+names+"], deniedRegex: "+regex+"}}", "services",
		write{name: "100 containers", resource: "pods", object: "spec: {containers: [" + repeat(100, "{name: c%d, image: m%d.example.org/app, imagePullPolicy: Always}") + "]}"},
		write{name: "100 hosts", resource: "ingresses", object: "spec: {rules: [" + repeat(100, "{host: m%d-%d.example.org}") + "]}"},
		write{name: "100 annotations", object: "metadata: {annotations: {large: " + strings.Repeat("a", 200<<10) + ", " + repeat(100, "k%d-%d: a") + "}}, spec: {}"},
		write{name: "20 addresses in the last range", object: "spec: {externalIPs: [" + strings.Repeat("10.3.99.1, ", 20) + "]}"},
		write{name: "a message for a long list", resource: "pods", object: podWith("evil.io/app", ""), refusal: "and 1004 more"},
	)
}
