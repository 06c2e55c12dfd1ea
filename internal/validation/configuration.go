package validation

import (
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// maxRegexBytes bounds an expression that admission runs for every new namespace.
const maxRegexBytes = 4096

// Configuration validates the name and spec of a CapsuleConfiguration.
func Configuration(c *v1beta2.CapsuleConfiguration) field.ErrorList {
	return slices.Concat(
		required(c.Name, namePath, content.IsDNS1123Subdomain),
		each(c.Spec.Users, maxTenantEntries, specPath.Child("users"), subject),
		each(c.Spec.Administrators, maxTenantEntries, specPath.Child("administrators"), subject),
		each(c.Spec.IgnoreUserWithGroups, maxTenantEntries, specPath.Child("ignoreUserWithGroups"), subjectName),
		each(c.Spec.UserNames, maxTenantEntries, specPath.Child("userNames"), subjectName),
		each(c.Spec.UserGroups, maxTenantEntries, specPath.Child("userGroups"), subjectName),
		each(c.Spec.RBAC.AdministrationClusterRoles, maxTenantEntries, specPath.Child("rbac", "administrationClusterRoles"), roleName),
		namespaceRegex(c.Spec.ProtectedNamespaceRegex, specPath.Child("protectedNamespaceRegex")),
	)
}

func namespaceRegex(expression string, path *field.Path) field.ErrorList {
	if len(expression) > maxRegexBytes {
		return field.ErrorList{field.TooLong(path, "", maxRegexBytes)}
	}
	if _, err := regexp.Compile(expression); err != nil {
		return field.ErrorList{field.Invalid(path, expression, err.Error())}
	}
	return nil
}

// ConfigurationWarnings names what is stored but has no effect.
func ConfigurationWarnings(c *v1beta2.CapsuleConfiguration) []string {
	var warnings []string
	if c.Name != v1beta2.DefaultConfigurationName {
		warnings = append(warnings, fmt.Sprintf("this CapsuleConfiguration has no effect: only the one named %s counts", v1beta2.DefaultConfigurationName))
	}
	paths := append(unknownPaths(c.Spec.Unknown, specPath), unknownPaths(c.Spec.RBAC.Unknown, specPath.Child("rbac"))...)
	return append(warnings, listWarning("these fields are stored, but not enforced: ", paths)...)
}
