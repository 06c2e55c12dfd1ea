package validation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	maxTenantEntries = 1024
	// maxNamedFields keeps the warning about unenforced fields to one readable header.
	maxNamedFields = 64
)

// Tenant validates the name and spec of a Tenant.
func Tenant(t *v1beta2.Tenant) field.ErrorList {
	return slices.Concat(
		required(t.Name, namePath, content.IsDNS1123Label),
		each(t.Spec.Owners, maxTenantEntries, specPath.Child("owners"), owner),
		each(t.Spec.AdditionalRoleBindings, maxTenantEntries, specPath.Child("additionalRoleBindings"), roleBinding),
	)
}

func owner(o *v1beta2.Owner, path *field.Path) field.ErrorList {
	isName := anyText
	if o.Kind == v1beta2.OwnerServiceAccount {
		isName = isServiceAccountUsername
	}
	return slices.Concat(
		subjectKind(o.Kind, path),
		required(o.Name, path.Child("name"), isName),
		each(o.ClusterRoles, maxTenantEntries, path.Child("clusterRoles"), roleName),
	)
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

func roleSubject(s *v1beta2.RoleSubject, path *field.Path) field.ErrorList {
	return append(subjectKind(v1beta2.OwnerKind(s.Kind), path), required(s.Name, path.Child("name"), anyText)...)
}

// TenantWarnings names the spec fields that are stored but have no effect.
func TenantWarnings(t *v1beta2.Tenant) []string {
	paths := unknownPaths(t.Spec.Unknown, specPath)
	for i, o := range t.Spec.Owners {
		paths = append(paths, unknownPaths(o.Unknown, specPath.Child("owners").Index(i))...)
	}
	if len(t.Spec.AdditionalRoleBindings) > 0 {
		paths = append(paths, specPath.Child("additionalRoleBindings").String())
	}
	if len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	if more := len(paths) - maxNamedFields; more > 0 {
		paths = append(paths[:maxNamedFields], fmt.Sprintf("and %d more", more))
	}
	return []string{"these fields are stored and visible to templates, but not enforced: " + strings.Join(paths, ", ")}
}

func unknownPaths(fields v1beta2.UnknownFields, parent *field.Path) []string {
	var paths []string
	for name := range fields {
		// A warning is a header and ends up on a terminal, so the name is cut and escaped.
		quoted := strconv.QuoteToASCII(fmt.Sprintf("%.63s", name))
		paths = append(paths, parent.Child(quoted[1:len(quoted)-1]).String())
	}
	return paths
}
