package tenantspec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/render"
)

// nodeSelectorAnnotation is read by Kubernetes' admission plugin PodNodeSelector.
const nodeSelectorAnnotation = "scheduler.alpha.kubernetes.io/node-selector"

// NamespaceMetadata returns all the labels and annotations that a namespace should have: those it has, with the
// Tenant's metadata and marks in place of what was kept there before. With onlyWarn, only the marks change.
//
// For a nil Tenant the marks go and the rest stays. The workloads stay too, and must not lose a Pod Security
// level or a node selector because their Tenant has gone.
//
// The error names an entry that is invalid once its tags are expanded. The result then lacks only such entries.
func NamespaceMetadata(tenant *capsule.Tenant, namespace *metav1.ObjectMeta, onlyWarn bool) (capsule.AdditionalMetadata, error) {
	all := capsule.AdditionalMetadata{Labels: withoutMarks(namespace.Labels), Annotations: withoutMarks(namespace.Annotations)}
	if tenant == nil {
		return all, nil
	}
	before := Kept(namespace)
	own := without(all.Labels, before.Labels)
	given, err := givenMetadata(tenant, namespace.Name, own)
	if !onlyWarn {
		all.Labels, all.Annotations = own, without(all.Annotations, before.Annotations)
		maps.Copy(all.Labels, given.Labels)
		maps.Copy(all.Annotations, given.Annotations)
	}
	rules := Marks(tenant)
	maps.Copy(all.Labels, rules.Labels)
	maps.Copy(all.Annotations, rules.Annotations)
	maps.Copy(all.Annotations, namespaceMarks(tenant.Spec.NamespaceOptions, given))
	return all, err
}

// Kept returns the labels and annotations of a namespace that its marks say are the Tenant's, without the marks.
func Kept(namespace *metav1.ObjectMeta) capsule.AdditionalMetadata {
	pick := func(from map[string]string, mark string) (picked map[string]string) {
		for key := range strings.SplitSeq(namespace.Annotations[mark], ",") {
			if value, found := from[key]; found && !marks.IsReserved(key, value) {
				if picked == nil {
					picked = map[string]string{}
				}
				picked[key] = value
			}
		}
		return picked
	}
	return capsule.AdditionalMetadata{
		Labels: pick(namespace.Labels, LabelMarks.Kept), Annotations: pick(namespace.Annotations, AnnotationMarks.Kept),
	}
}

// IsMark reports whether a label or annotation holds a Tenant's rule.
func IsMark(key string) bool { return strings.HasPrefix(key, MarkPrefix) }

func withoutMarks(from map[string]string) map[string]string {
	rest := without(from, nil)
	maps.DeleteFunc(rest, func(key, _ string) bool { return IsMark(key) })
	return rest
}

// without returns a copy that is never nil.
func without(from, keys map[string]string) map[string]string {
	rest := make(map[string]string, len(from))
	for key, value := range from {
		if _, found := keys[key]; !found {
			rest[key] = value
		}
	}
	return rest
}

// givenMetadata returns what the Tenant's spec gives a namespace. Where two entries have one key, the first wins.
func givenMetadata(tenant *capsule.Tenant, name string, own map[string]string) (capsule.AdditionalMetadata, error) {
	options := tenant.Spec.NamespaceOptions
	g := gift{
		names:              render.Names{Tenant: tenant.Name, Namespace: name},
		AdditionalMetadata: capsule.AdditionalMetadata{Labels: map[string]string{}, Annotations: map[string]string{}},
	}
	if len(tenant.Spec.NodeSelector) > 0 {
		g.Annotations[nodeSelectorAnnotation] = labels.Set(tenant.Spec.NodeSelector).String()
	}
	if options.AdditionalMetadata != nil {
		g.add("additionalMetadata", *options.AdditionalMetadata)
	}
	// A selector sees a label that the list can set only if an earlier entry did set it. So the outcome does not
	// depend on the last outcome, and cannot flap.
	seen := labels.Set(without(own, nil))
	for _, entry := range options.AdditionalMetadataList {
		for key := range entry.Labels {
			delete(seen, g.names.Expand(key))
		}
	}
	maps.Copy(seen, labels.Set{
		capsule.TenantLabel: tenant.Name, capsule.MemberLabel: tenant.Name, capsule.MemberNameLabel: name, corev1.LabelMetadataName: name,
	})
	for i, entry := range options.AdditionalMetadataList {
		maps.Copy(seen, g.Labels)
		selector, err := metav1.LabelSelectorAsSelector(cmp.Or(entry.NamespaceSelector, &metav1.LabelSelector{}))
		if err == nil && selector.Matches(seen) {
			g.add(fmt.Sprintf("additionalMetadataList[%d]", i), entry.AdditionalMetadata)
		}
	}
	return g.AdditionalMetadata, g.err
}

// gift gathers a Tenant's metadata for one namespace.
type gift struct {
	capsule.AdditionalMetadata
	names render.Names
	// err is about the first entry that was left out.
	err error
}

func (g *gift) add(field string, entry capsule.AdditionalMetadata) {
	g.expand(field+".labels", g.Labels, entry.Labels, func(key, value string) []string {
		return append(content.IsLabelKey(key), content.IsLabelValue(value)...)
	})
	g.expand(field+".annotations", g.Annotations, entry.Annotations, func(key, _ string) []string {
		return content.IsLabelKey(strings.ToLower(key))
	})
}

func (g *gift) expand(field string, into, from map[string]string, validate func(key, value string) []string) {
	for _, written := range slices.Sorted(maps.Keys(from)) {
		key, value := g.names.Expand(written), g.names.Expand(from[written])
		if _, taken := into[key]; taken {
			continue
		}
		faults := validate(key, value)
		if marks.IsReserved(key, value) {
			faults = append(faults, "the key is reserved")
		}
		if len(faults) == 0 {
			into[key] = value
		} else if g.err == nil {
			g.err = fmt.Errorf("spec.namespaceOptions.%s[%s] of the Tenant %s is invalid for the namespace %s: %s",
				field, written, g.names.Tenant, g.names.Namespace, faults[0])
		}
	}
}
