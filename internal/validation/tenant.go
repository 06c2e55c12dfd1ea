package validation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	maxTenantEntries = 1024
	// maxNamedEntries keeps a warning that lists things to one readable header.
	maxNamedEntries = 64
)

// Tenant validates the name and spec of a Tenant, apart from its rules. ReadTenant judges those.
func Tenant(t *v1beta2.Tenant) field.ErrorList {
	return slices.Concat(
		required(t.Name, namePath, content.IsDNS1123Label),
		each(t.Spec.Owners, maxTenantEntries, specPath.Child("owners"), owner),
		each(t.Spec.AdditionalRoleBindings, maxTenantEntries, specPath.Child("additionalRoleBindings"), roleBinding),
		each(t.Spec.Permissions.MatchOwners, maxTenantEntries, specPath.Child("permissions", "matchOwners"), Selector),
		namespaceQuota(t.Spec.NamespaceOptions.Quota, specPath.Child("namespaceOptions", "quota")),
	)
}

// TenantOwner validates the name and spec of a TenantOwner.
func TenantOwner(o *v1beta2.TenantOwner) field.ErrorList {
	// Such names often spell out the subject, as in oidc:platform.
	return append(required(o.Name, namePath, content.IsPathSegmentName),
		owner(&v1beta2.Owner{Kind: o.Spec.Kind, Name: o.Spec.Name, ClusterRoles: o.Spec.ClusterRoles}, specPath)...)
}

func namespaceQuota(quota *int32, path *field.Path) field.ErrorList {
	if quota != nil && *quota < 1 {
		return field.ErrorList{field.Invalid(path, *quota, "must be at least 1; leave it out for no limit")}
	}
	return nil
}

func owner(o *v1beta2.Owner, path *field.Path) field.ErrorList {
	return append(subject(&v1beta2.Subject{Kind: o.Kind, Name: o.Name}, path),
		each(o.ClusterRoles, maxTenantEntries, path.Child("clusterRoles"), roleName)...)
}

func subject(s *v1beta2.Subject, path *field.Path) field.ErrorList {
	isName := anyText
	if s.Kind == v1beta2.OwnerServiceAccount {
		isName = isServiceAccountUsername
	}
	return append(subjectKind(s.Kind, path), required(s.Name, path.Child("name"), isName)...)
}

func subjectName(name *string, path *field.Path) field.ErrorList {
	return required(*name, path, anyText)
}

func subjectKind(kind v1beta2.OwnerKind, subject *field.Path) field.ErrorList {
	return oneOf(kind, subject.Child("kind"), v1beta2.OwnerUser, v1beta2.OwnerGroup, v1beta2.OwnerServiceAccount)
}

func isServiceAccountUsername(name string) []string {
	if _, _, err := serviceaccount.SplitUsername(name); err != nil {
		return []string{"must have the form system:serviceaccount:<namespace>:<name>"}
	}
	return nil
}

func roleName(name *string, path *field.Path) field.ErrorList {
	return required(*name, path, content.IsPathSegmentName)
}

func roleBinding(b *v1beta2.AdditionalRoleBinding, path *field.Path) field.ErrorList {
	return append(roleName(&b.ClusterRoleName, path.Child("clusterRoleName")),
		each(b.Subjects, maxTenantEntries, path.Child("subjects"), roleSubject)...)
}

// roleSubject refuses what a RoleBinding would. As there, a ServiceAccount
// without a namespace is the one in the binding's own.
func roleSubject(s *v1beta2.RoleSubject, path *field.Path) field.ErrorList {
	errs := subjectKind(v1beta2.OwnerKind(s.Kind), path)
	isName, group := anyText, rbacv1.GroupName
	if s.Kind == rbacv1.ServiceAccountKind {
		isName, group = content.IsDNS1123Subdomain, ""
	}
	if s.APIGroup != "" && s.APIGroup != group {
		errs = append(errs, field.NotSupported(path.Child("apiGroup"), s.APIGroup, []string{group}))
	}
	return append(errs, required(s.Name, path.Child("name"), isName)...)
}

// UnlistedOwnerWarnings names the direct owners of kind User or Group that no entry of
// users matches by name. Which further groups a caller has is not known until they call.
func UnlistedOwnerWarnings(t *v1beta2.Tenant, users []v1beta2.Subject) []string {
	unlisted := map[v1beta2.OwnerKind][]string{}
	for _, o := range t.Spec.Owners {
		isGroup := o.Kind == v1beta2.OwnerGroup
		listed := slices.ContainsFunc(users, func(u v1beta2.Subject) bool {
			if u.Kind == v1beta2.OwnerGroup {
				return u.Name == user.AllAuthenticated || isGroup && u.Name == o.Name
			}
			return !isGroup && u.Name == o.Name
		})
		if !listed {
			unlisted[o.Kind] = append(unlisted[o.Kind], strconv.QuoteToASCII(fmt.Sprintf("%.63s", o.Name)))
		}
	}
	return append(
		listWarning("these owners are not in the CapsuleConfiguration's status.users by name, "+
			"so each needs a group that is listed there to create namespaces: ", unlisted[v1beta2.OwnerUser]),
		listWarning("these groups are not in the CapsuleConfiguration's status.users, "+
			"so their members need another group that is listed there to create namespaces: ", unlisted[v1beta2.OwnerGroup])...)
}

// listWarning is one warning that ends with the sorted entries, or none without any.
func listWarning(text string, entries []string) []string {
	if len(entries) == 0 {
		return nil
	}
	slices.Sort(entries)
	entries = slices.Compact(entries)
	if more := len(entries) - maxNamedEntries; more > 0 {
		entries = append(entries[:maxNamedEntries], fmt.Sprintf("and %d more", more))
	}
	return []string{text + strings.Join(entries, ", ")}
}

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
		regex(c.Spec.ProtectedNamespaceRegex, specPath.Child("protectedNamespaceRegex")),
	)
}

// ConfigurationWarnings names what is stored but has no effect.
func ConfigurationWarnings(c *v1beta2.CapsuleConfiguration) []string {
	var warnings []string
	if c.Name != v1beta2.DefaultConfigurationName {
		warnings = append(warnings, fmt.Sprintf("this CapsuleConfiguration has no effect: only the one named %s counts", v1beta2.DefaultConfigurationName))
	}
	_, findings := ReadConfiguration(c)
	return append(warnings, findings.Warnings()...)
}

// TenantWarnings names what a Tenant holds that has no effect.
func TenantWarnings(t *v1beta2.Tenant) []string {
	valid, findings := ReadTenant(t)
	return append(findings.Warnings(), RegistryWarnings(valid)...)
}

// RegistryWarnings names the entries that no image can match. They are not invalid, since that would lift the whole rule.
func RegistryWarnings(valid *v1beta2.Tenant) []string {
	if valid.Spec.ContainerRegistries == nil {
		return nil
	}
	paths := slices.DeleteFunc(slices.Clone(valid.Spec.ContainerRegistries.Allowed), func(entry string) bool { return !strings.Contains(entry, "/") })
	return listWarning("spec.containerRegistries.allowed takes hosts without a scheme or path, so these entries allow no image: ", paths)
}
