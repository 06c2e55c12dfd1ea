package migrate

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tenure-k8s/tenure/internal/model/account"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// capsulesOwnSettings are the fields of a configuration that say how Capsule itself runs, and bind no Tenant.
// Promotion is judged by the owners that it has made.
var capsulesOwnSettings = []string{
	"admission", "allowServiceAccountPromotion", "cacheInvalidation", "enableTLSReconciler", "events", "overrides",
	"rbac.deleter", "rbac.promotionClusterRoles", "rbac.provisioner",
	"impersonation.caSecretKey", "impersonation.caSecretName", "impersonation.caSecretNamespace", "impersonation.skipTlsVerify",
}

// imported returns what is created in Tenure in place of one of Capsule's objects.
func imported(theirs *unstructured.Unstructured) *unstructured.Unstructured {
	if slices.Contains(replicationKinds, theirs.GetKind()) {
		return fromCapsule(theirs, capsule.SchemeGroupVersion)
	}
	ours := successor(theirs, capsule.SchemeGroupVersion)
	spec := specOf(ours)
	switch ours.GetKind() {
	case tenantKind:
		annotate(ours, account.FormerUID, string(theirs.GetUID()))
		// Capsule's CRD turns this on by default.
		unstructured.RemoveNestedField(spec, "permissions", "allowOwnerPromotion")
		if spec["ingressOptions"] == nil {
			// Capsule refuses wildcard hosts in every Tenant, and Tenure only in one that has this field.
			spec["ingressOptions"] = map[string]any{"allowWildcardHostnames": false}
		}
	case configurationKind:
		// It no longer belongs to Capsule's Helm release.
		ours.SetName(capsule.DefaultConfigurationName)
		ours.SetLabels(withoutRelease(ours.GetLabels()))
		ours.SetAnnotations(withoutRelease(ours.GetAnnotations()))
		for _, path := range capsulesOwnSettings {
			unstructured.RemoveNestedField(spec, strings.Split(path, ".")...)
		}
		if isBlank(spec["nodeMetadata"]) {
			delete(spec, "nodeMetadata")
		}
	}
	return ours
}

func withoutRelease(metadata map[string]string) map[string]string {
	maps.DeleteFunc(metadata, func(key, _ string) bool {
		return strings.HasPrefix(key, "app.kubernetes.io/") || strings.Contains(key, "helm.sh/")
	})
	return metadata
}

// isBlank reports whether a value holds nothing but empty maps, lists and strings.
func isBlank(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(v any) bool { return !isBlank(v) })
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// configuration returns the one that Capsule used, or nil if there is none or it cannot be told.
func (e *export) configuration() *unstructured.Unstructured {
	all := e.of(configurationKind)
	for _, configuration := range all {
		if len(all) == 1 || configuration.GetName() == capsule.DefaultConfigurationName {
			return configuration
		}
	}
	return nil
}
