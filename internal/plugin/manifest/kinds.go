package manifest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// capsuleOnly are the kinds that Capsule has in its group, and Tenure does not serve.
var capsuleOnly = []string{
	"CustomQuota", "GlobalCustomQuota", "GlobalProxySettings", "GlobalResourceQuota", "ProxySetting", "QuantityLedger", "ResourcePool", "ResourcePoolClaim", "RuleStatus",
}

// CheckKind refuses a kind or version that is in one of Tenure's API groups, and that Tenure does not serve.
func (d Document) CheckKind() error {
	kind := d.Object.GroupVersionKind()
	var served []string
	for _, own := range ownkinds.All {
		if own.Group == kind.Group || kind.Group == tenure.GroupName && names.CapsuleKind(tenure.SchemeGroupVersion.WithKind(own.Kind)) == own {
			served = append(served, own.Kind)
		}
	}
	if len(served) == 0 || slices.Contains(ownkinds.All, kind) {
		return nil
	}
	if i := slices.IndexFunc(ownkinds.All, func(own schema.GroupVersionKind) bool { return own.Kind == kind.Kind }); i >= 0 {
		return fmt.Errorf("%s: apiVersion: a %s must have %s; %s is not served for it", d.where, kind.Kind, ownkinds.All[i].GroupVersion(), kind.GroupVersion())
	}
	if kind.Group == capsule.GroupName && slices.Contains(capsuleOnly, kind.Kind) {
		return fmt.Errorf("%s: kind: %s is a kind of Capsule's that Tenure does not serve; leave it out of these files", d.where, kind.Kind)
	}
	return fmt.Errorf("%s: kind: %q is not served in %s, which has %s", d.where, kind.Kind, kind.Group, strings.Join(served, ", "))
}
