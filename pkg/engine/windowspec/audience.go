package windowspec

import (
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
)

// subjects is one list of an audience. A ServiceAccount is among the users.
type subjects struct {
	users, groups sets.Set[string]
}

func (s subjects) empty() bool {
	return len(s.users)+len(s.groups) == 0
}

func (s subjects) has(user authenticationv1.UserInfo) bool {
	return s.users.Has(user.Username) || s.groups.HasAny(user.Groups...)
}

func (c *compiler) subjects(sources []v1alpha1.Subject, path *field.Path) subjects {
	s := subjects{users: sets.New[string](), groups: sets.New[string]()}
	for i, source := range sources {
		c.subject(source, path.Index(i))
		if slices.Contains(sources[:i], source) {
			c.report(field.Duplicate(path.Index(i), source.Name))
		}
		switch source.Kind {
		case rbacv1.GroupKind:
			s.groups.Insert(source.Name)
		case rbacv1.ServiceAccountKind:
			s.users.Insert(serviceaccount.MakeUsername(source.Namespace, source.Name))
		default:
			s.users.Insert(source.Name)
		}
	}
	return s
}

func (c *compiler) subject(source v1alpha1.Subject, path *field.Path) {
	oneOf(c, source.Kind, path.Child("kind"), rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind)
	if source.Name == "" {
		c.report(field.Required(path.Child("name"), ""))
	}
	if source.Kind == rbacv1.ServiceAccountKind {
		c.format(source.Namespace, validation.IsDNS1123Label, path.Child("namespace"))
	} else if source.Namespace != "" {
		c.report(field.Forbidden(path.Child("namespace"), "only a ServiceAccount has a namespace"))
	}
}
