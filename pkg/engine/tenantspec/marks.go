package tenantspec

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tenure-k8s/tenure/internal/model/text"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// MarkPrefix starts the labels and annotations that hold a Tenant's rules on its namespaces. The policies read
// the rules there, so one policy serves every Tenant. Only the server may change them.
const MarkPrefix = "rules.tenure.dev/"

// The annotation that has a rule's key holds a list, with commas between its entries. These suffixes name the
// rule's other annotations.
const (
	regexSuffix   = ".regex"
	defaultSuffix = ".default"
	pairsSuffix   = ".pairs"
	messageSuffix = ".message"
)

const (
	// maxSaidEntries and maxSaidBytes keep a message within the 5 KiB that kube-apiserver shows.
	maxSaidEntries = 20
	maxSaidBytes   = 1024
)

// The value of an annotation may hold the comma that separates the entries of a list.
var (
	escapeCommas   = strings.NewReplacer("%", "%25", ",", "%2C")
	unescapeCommas = strings.NewReplacer("%25", "%", "%2C", ",")
)

// setting is what one Tenant has set for one rule.
type setting struct {
	list          []string
	regex         string
	defaultClass  string
	requiredPairs map[string]string
	// says completes a sentence that starts with the field and the Tenant.
	says string
}

// Marks returns the labels and annotations that hold the Tenant's rules for workloads and the network. They
// follow from its spec and from status.classes.
func Marks(tenant *capsule.Tenant) capsule.AdditionalMetadata {
	marks := capsule.AdditionalMetadata{Labels: map[string]string{}, Annotations: map[string]string{}}
	for _, policy := range workloadPolicies(nil) {
		for _, rule := range policy.rules {
			if set := rule.setting(tenant); set != nil {
				marks.Labels[MarkPrefix+policy.name] = "true"
				set.write(marks, MarkPrefix+rule.key)
				marks.Annotations[MarkPrefix+rule.key+messageSuffix] = fmt.Sprintf("spec.%s of the Tenant %s %s", rule.field, tenant.Name, set.says)
			}
		}
	}
	if fields := ReadDefaults(marks.Annotations).podFields(); fields != "" {
		marks.Labels[PodDefaultsLabel] = fields
	}
	if scope := orZero(tenant.Spec.IngressOptions).HostnameCollisionScope; scope != "" && scope != capsule.CollisionsDisabled {
		marks.Labels[CollisionScopeLabel] = string(scope)
	}
	if len(marks.Labels) == 0 {
		return capsule.AdditionalMetadata{}
	}
	return marks
}

func (s *setting) write(marks capsule.AdditionalMetadata, key string) {
	marks.Annotations[key] = strings.Join(s.list, ",")
	if s.regex != "" {
		marks.Annotations[key+regexSuffix] = s.regex
	}
	if s.defaultClass != "" {
		marks.Labels[key+defaultSuffix], marks.Annotations[key+defaultSuffix] = "true", s.defaultClass
	}
	if len(s.requiredPairs) > 0 {
		marks.Annotations[key+pairsSuffix] = strings.Join(spellPairs(s.requiredPairs, escapeCommas.Replace), ",")
	}
}

func spellPairs(pairs map[string]string, spell func(string) string) (spelled []string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		spelled = append(spelled, key+"="+spell(pairs[key]))
	}
	return spelled
}

func readPairs(mark string) map[string]string {
	pairs := map[string]string{}
	for pair := range strings.SplitSeq(mark, ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			pairs[key] = unescapeCommas.Replace(value)
		}
	}
	return pairs
}

func allowing(l *capsule.AllowedList) *setting {
	if l == nil {
		return nil
	}
	set := &setting{list: sets.List(sets.New(l.Allowed...)), regex: l.AllowedRegex, says: "allows none"}
	if choices := sayChoices(set.list, set.regex); choices != "" {
		set.says = "allows only " + choices
	}
	return set
}

func forbidding(l *capsule.ForbiddenList) *setting {
	if l == nil || len(l.Denied) == 0 && l.DeniedRegex == "" {
		return nil
	}
	return &setting{list: l.Denied, regex: l.DeniedRegex, says: "allows all keys but " + sayChoices(l.Denied, l.DeniedRegex)}
}

func requiring(pairs map[string]string) *setting {
	if len(pairs) == 0 {
		return nil
	}
	return &setting{
		list: slices.Sorted(maps.Keys(pairs)), requiredPairs: pairs,
		says: "sets " + sayChoices(spellPairs(pairs, strconv.Quote), "") + ", and allows no other value there",
	}
}

func sayChoices(list []string, regex string) string {
	var parts []string
	if len(list) > 0 {
		parts = append(parts, text.Truncate(text.Join(list, maxSaidEntries), maxSaidBytes))
	}
	if regex != "" {
		// kube-apiserver drops a message that has a line break.
		parts = append(parts, "what matches "+text.Truncate(strings.ReplaceAll(regex, "\n", `\n`), maxSaidBytes))
	}
	return strings.Join(parts, " and ")
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}
