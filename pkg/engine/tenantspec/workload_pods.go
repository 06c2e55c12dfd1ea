package tenantspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	podMetadataPolicy = "pod-metadata"

	registriesKey     = "registries"
	pullPoliciesKey   = "pull-policies"
	priorityKey       = "priority-classes"
	runtimeKey        = "runtime-classes"
	nodeSelectorKey   = "node-selector"
	podLabelsKey      = "pod-labels"
	podAnnotationsKey = "pod-annotations"
	storageKey        = "storage-classes"
	deviceKey         = "device-classes"
)

// CELMirrorPod is true when a node writes the mirror of a static Pod. That Pod runs whatever admission says.
const CELMirrorPod = `"system:nodes" in request.userInfo.?groups.orValue([]) && object.metadata.?annotations[?"` + corev1.MirrorPodAnnotationKey + `"].hasValue()`

// imagePulls lists the containers, and the image volumes in their shape. One whose image changes is judged by both rules again.
var imagePulls = valueList{
	name: "pulls", identity: "[v.name, v.image, v.imagePullPolicy]",
	expression: `OBJECT.spec.containers + OBJECT.spec.?initContainers.orValue([]) + OBJECT.spec.?ephemeralContainers.orValue([]) +
OBJECT.spec.?volumes.orValue([]).map(v, has(v.image), {"name": v.name, "image": v.image.reference, "imagePullPolicy": v.image.pullPolicy})`,
}

const celRegistry = `v.image.split("/")[0]`

func podPolicies(globalPriorities []string) []workloadPolicy {
	return []workloadPolicy{{
		name: "pods", resources: []string{"pods", "pods/ephemeralcontainers"}, exempt: CELMirrorPod,
		rules: []workloadRule{
			// To a container runtime, the first part of library/busybox is no registry.
			imageRule(registriesKey, "containerRegistries", registriesSetting,
				fmt.Sprintf(`v.image.matches("^(localhost|[^/]*[.:][^/]*)/") && (%s in variables.%s || %s)`,
					celRegistry, celName(registriesKey), celMatched(registriesKey, celRegistry))),
			imageRule(pullPoliciesKey, "imagePullPolicies", pullPoliciesSetting, "v.imagePullPolicy in "+celEntries(pullPoliciesKey)),
			// A Pod keeps the cluster's default only if the webhook could not replace it with the Tenant's.
			podClassRule(priorityKey, "priorityClasses", priorityClasses, "priorityClassName",
				fmt.Sprintf("v in %s && %q in %s", CELList(globalPriorities), MarkPrefix+priorityKey+defaultSuffix, celMarks)),
			podClassRule(runtimeKey, "runtimeClasses", runtimeClasses, "runtimeClassName", ""),
			pairsRule(nodeSelectorKey, "nodeSelector", entriesOf("selector", "spec.?nodeSelector"),
				func(s *capsule.TenantSpec) map[string]string { return s.NodeSelector }),
		},
	}, {
		// Labels also change through status. This policy is separate so that only Tenants with podOptions pay for those writes.
		name: podMetadataPolicy, resources: []string{"pods", "pods/status"}, exempt: CELMirrorPod,
		rules: metadataRules(podLabelsKey, podAnnotationsKey, "podOptions",
			func(s *capsule.TenantSpec) *capsule.AdditionalMetadata {
				return orZero(s.PodOptions).AdditionalMetadata
			}),
	}}
}

// imageRule judges imagePulls. A new Pod has no ephemeral containers and seldom an image volume, so it needs no joined list.
func imageRule(key, field string, set func(*capsule.Tenant) *setting, accepts string) workloadRule {
	return workloadRule{
		key: key, field: field, setting: set, values: imagePulls, accepts: accepts,
		usual: fmt.Sprintf(`oldObject == null && (!has(object.spec.volumes) || object.spec.volumes.all(v, !has(v.image))) &&
object.spec.containers.all(v, %[1]s) && (!has(object.spec.initContainers) || object.spec.initContainers.all(v, %[1]s))`, accepts),
	}
}

// podClassRule accepts a Pod that names no class in podField, an allowed one, or a class v for which further, if set, is true.
func podClassRule(key, field string, kind classKind, podField, further string) workloadRule {
	return workloadRule{
		key: key, field: field, setting: kind.setting, values: valueList{expression: fmt.Sprintf(`[OBJECT.spec.?%s.orValue("")]`, podField)},
		usual:   fmt.Sprintf("!has(object.spec.%[1]s) || object.spec.%[1]s in %s", podField, celEntries(key)),
		accepts: celAnyOf(`v == ""`, "v in "+celEntries(key), celMatched(key, "v"), further),
	}
}

func registriesSetting(t *capsule.Tenant) *setting {
	set := allowing(t.Spec.ContainerRegistries)
	if set != nil {
		set.says += "; an image must name its registry"
	}
	return set
}

func pullPoliciesSetting(t *capsule.Tenant) *setting {
	if len(t.Spec.ImagePullPolicies) == 0 {
		return nil
	}
	return allowing(&capsule.AllowedList{Allowed: t.Spec.ImagePullPolicies})
}

// celDeviceClasses reads claims and their templates, in the layouts of v1 and of the versions before it. Joining
// and splitting flattens the list.
const celDeviceClasses = `OBJECT.spec.?spec.orValue(OBJECT.spec).?devices.?requests.orValue([])
.map(r, ([r.?exactly.orValue(r)] + r.?firstAvailable.orValue([])).map(s, string(s.?deviceClassName.orValue(""))).join(","))
.join(",").split(",").filter(name, name != "")`

func claimPolicies() []workloadPolicy {
	return []workloadPolicy{{
		name: "volume-claims", resources: []string{"persistentvolumeclaims", "persistentvolumeclaims/status"},
		rules: []workloadRule{
			classRule(storageKey, "storageClasses", storageClasses, celClassAndAnnotation("storageClassName", corev1.BetaStorageClassAnnotation)),
		},
	}, {
		name: "device-claims", group: deviceClasses.kind.Group, resources: []string{"resourceclaims", "resourceclaimtemplates"},
		rules: []workloadRule{classRule(deviceKey, "deviceClasses", deviceClasses, celDeviceClasses)},
	}}
}
