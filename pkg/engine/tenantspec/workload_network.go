package tenantspec

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	serviceMetadataPolicy = "service-metadata"

	serviceLabelsKey      = "service-labels"
	serviceAnnotationsKey = "service-annotations"
	serviceTypesKey       = "service-types"
	externalIPsKey        = "external-ips"
	ingressKey            = "ingress-classes"
	hostnamesKey          = "hostnames"
	gatewayKey            = "gateway-classes"
)

// IngressClassAnnotation is the older way for an Ingress to name its class.
const IngressClassAnnotation = "kubernetes.io/ingress.class"

func servicePolicies() []workloadPolicy {
	// Labels and annotations also change through status.
	resources := []string{"services", "services/status"}
	return []workloadPolicy{{
		name: "services", resources: resources,
		rules: []workloadRule{{
			key: serviceTypesKey, field: "serviceOptions.allowedServices", setting: serviceTypesSetting,
			values:  valueList{name: "types", expression: "[OBJECT.spec.type]"},
			accepts: "v in variables." + celName(serviceTypesKey), noun: "the type",
		}, {
			key: externalIPsKey, field: "serviceOptions.externalIPs", setting: externalIPsSetting,
			values:  valueList{name: "addresses", expression: "OBJECT.spec.?externalIPs.orValue([])"},
			accepts: celInRanges(), noun: "the external IP",
		},
			forbiddenKeysRule("forbidden-service-labels", "forbiddenLabels", "the label", labelEntries, serviceLabelsKey,
				func(o capsule.ServiceOptions) *capsule.ForbiddenList { return o.ForbiddenLabels }),
			forbiddenKeysRule("forbidden-service-annotations", "forbiddenAnnotations", "the annotation", annotationEntries, serviceAnnotationsKey,
				func(o capsule.ServiceOptions) *capsule.ForbiddenList { return o.ForbiddenAnnotations }),
		},
	}, {
		name: serviceMetadataPolicy, resources: resources,
		rules: metadataRules(serviceLabelsKey, serviceAnnotationsKey, "serviceOptions",
			func(s *capsule.TenantSpec) *capsule.AdditionalMetadata {
				return orZero(s.ServiceOptions).AdditionalMetadata
			}),
	}}
}

// forbiddenKeysRule spares the entries that the Tenant itself adds, which are the pairs of the rule own.
func forbiddenKeysRule(key, field, noun string, entries valueList, own string, list func(capsule.ServiceOptions) *capsule.ForbiddenList) workloadRule {
	return workloadRule{
		key: key, field: "serviceOptions." + field, values: entries, pairs: own, noun: noun, shown: "v[0]",
		setting: func(t *capsule.Tenant) *setting { return forbidding(list(orZero(t.Spec.ServiceOptions))) },
		accepts: "!" + celListed(key, "v[0]") + " || " + celIsPair(own),
	}
}

func serviceTypesSetting(t *capsule.Tenant) *setting {
	switches := orZero(orZero(t.Spec.ServiceOptions).AllowedServices)
	optional := map[corev1.ServiceType]*bool{
		corev1.ServiceTypeNodePort: switches.NodePort, corev1.ServiceTypeExternalName: switches.ExternalName, corev1.ServiceTypeLoadBalancer: switches.LoadBalancer,
	}
	types := []string{string(corev1.ServiceTypeClusterIP)}
	for name, allowed := range optional {
		if allowed == nil || *allowed {
			types = append(types, string(name))
		}
	}
	if len(types) > len(optional) {
		return nil
	}
	return allowing(&capsule.AllowedList{Allowed: types})
}

// externalIPsSetting lists each range as its first and last address, with a hyphen between them.
func externalIPsSetting(t *capsule.Tenant) *setting {
	limit := orZero(t.Spec.ServiceOptions).ExternalIPs
	if limit == nil {
		return nil
	}
	set := allowing(&capsule.AllowedList{Allowed: limit.Allowed})
	for i, allowed := range set.list {
		prefix, err := netip.ParsePrefix(allowed)
		if err != nil {
			address, _ := netip.ParseAddr(allowed) // Validation has found it to be one of the two.
			prefix = netip.PrefixFrom(address, address.BitLen())
		}
		first, last := prefix.Masked().Addr().AsSlice(), prefix.Addr().AsSlice()
		for bit := prefix.Bits(); bit < prefix.Addr().BitLen(); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		set.list[i] = sortableAddress(first) + "-" + sortableAddress(last)
	}
	return set
}

// sortableAddress spells an address so that text sorts as addresses do: the IP version, and then four digits for
// each group. CEL's own functions for addresses cannot be used before Kubernetes 1.31.
func sortableAddress(address []byte) string {
	if len(address) == 4 {
		return fmt.Sprintf("4%04d%04d%04d%04d", address[0], address[1], address[2], address[3])
	}
	return "6" + hex.EncodeToString(address)
}

// celInRanges spells v as sortableAddress does. It refuses leading zeros and IPv4 within IPv6, on whose meaning
// programs disagree.
func celInRanges() string {
	digits := func(groups, separator string) string {
		return fmt.Sprintf(`%s.split(%q).map(g, g != "", "0000".substring(size(g)) + g).join("")`, groups, separator)
	}
	v6 := fmt.Sprintf(`[v.lowerAscii().split("::").map(half, %s)].map(h, h[0] + %q.substring(size(h.join(""))) + h[?1].orValue(""))[0]`,
		digits("half", ":"), strings.Repeat("0", 32))
	return fmt.Sprintf(`v.matches("^((0|[1-9][0-9]*)([.]|$)){4}$|^[0-9a-fA-F:]+$") && [v.contains(":") ? "6" + %s : "4" + %s].all(a,
!a.startsWith("600000000000000000000ffff") && variables.%s.exists(r, r != "" && r.split("-")[0] <= a && a <= r.split("-")[1]))`,
		v6, digits("v", "."), celName(externalIPsKey))
}

// ingressHosts has "" for a rule without a host and for an Ingress without rules, which both take every host.
var ingressHosts = valueList{name: "hosts", expression: `has(OBJECT.spec.rules) ? OBJECT.spec.rules.map(r, string(r.?host.orValue(""))) : [""]`}

func routePolicies() []workloadPolicy {
	return []workloadPolicy{{
		// The annotation that names a class also changes through status.
		name: "ingresses", group: ingressClasses.kind.Group, resources: []string{"ingresses", "ingresses/status"},
		rules: []workloadRule{
			classRule(ingressKey, "ingressOptions.allowedClasses", ingressClasses, celClassAndAnnotation("ingressClassName", IngressClassAnnotation)),
			{
				key: hostnamesKey, field: "ingressOptions.allowedHostnames", values: ingressHosts,
				setting: func(t *capsule.Tenant) *setting { return allowing(orZero(t.Spec.IngressOptions).AllowedHostnames) },
				accepts: celListed(hostnamesKey, "v"), noun: "the host",
			}, {
				key: "no-wildcards", field: "ingressOptions.allowWildcardHostnames", setting: wildcardsSetting, values: ingressHosts,
				accepts: `!v.startsWith("*")`, noun: "the host",
			},
		},
	}, {
		name: "gateways", group: gatewayClasses.kind.Group, resources: []string{"gateways"},
		rules: []workloadRule{classRule(gatewayKey, "gatewayOptions.allowedClasses", gatewayClasses, `[OBJECT.?spec.?gatewayClassName.orValue("")]`)},
	}}
}

func wildcardsSetting(t *capsule.Tenant) *setting {
	if options := t.Spec.IngressOptions; options == nil || orZero(options.AllowWildcardHostnames) {
		return nil
	}
	return &setting{says: "is not true, so it allows only hosts without a wildcard"}
}
