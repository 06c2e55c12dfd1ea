package window

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

const discoveryTimeout = 10 * time.Second

// Discovery says what the cluster serves. It must not cache, or a kind that
// was just installed would be refused.
type Discovery interface {
	ServerGroupsWithContext(ctx context.Context) (*metav1.APIGroupList, error)
	ServerResourcesForGroupVersionWithContext(ctx context.Context, groupVersion string) (*metav1.APIResourceList, error)
}

// admitTargets checks the kinds that a valid window did not name before. Those
// that it did may have gone since, which must not get in the way of an edit.
func (s strategy) admitTargets(ctx context.Context, w *addons.ChangeWindow, before []addons.Target) error {
	compiled, problems := windowspec.Compile(&w.Spec, field.NewPath("spec"))
	if len(problems) > 0 {
		return invalid(w, problems)
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()

	served := catalog{discovery: s.Discovery, resources: map[string][]metav1.APIResource{}}
	for i, target := range w.Spec.Targets {
		same := func(old addons.Target) bool {
			return old.Name == target.Name && old.APIVersion == target.APIVersion && old.Kind == target.Kind
		}
		if !compiled.Targets[i].MustExist() || slices.ContainsFunc(before, same) {
			continue
		}
		path := field.NewPath("spec", "targets").Index(i)
		problem, err := served.check(ctx, compiled.Targets[i], path)
		if err != nil {
			return apierrors.NewServiceUnavailable(fmt.Sprintf("%s: cannot tell whether the cluster serves %s %s: %v", path, target.APIVersion, target.Kind, err))
		}
		if problem != nil {
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		return invalid(w, problems)
	}
	return nil
}

func invalid(w *addons.ChangeWindow, problems field.ErrorList) error {
	return apierrors.NewInvalid(addons.SchemeGroupVersion.WithKind(addons.ChangeWindowKind).GroupKind(), w.Name, problems)
}

// catalog keeps discovery's answers for the length of one request.
type catalog struct {
	discovery Discovery
	groups    *metav1.APIGroupList
	// resources are by group version.
	resources map[string][]metav1.APIResource
}

func (c *catalog) check(ctx context.Context, target windowspec.Target, path *field.Path) (*field.Error, error) {
	apiVersion, list := target.Kind.GroupVersion().String(), c.inVersion
	if !target.Concrete() {
		apiVersion, list = target.Kind.Group, c.inGroup
	}
	served, err := list(ctx, apiVersion)
	if err != nil {
		return nil, err
	}
	if len(served) == 0 {
		return field.Invalid(path.Child("apiVersion"), apiVersion,
			"is not served by the cluster; see kubectl api-versions. Only a pattern with * can name what is yet to be installed"), nil
	}
	if problem := checkKind(target, apiVersion, served); problem != "" {
		return field.Invalid(path.Child("kind"), target.Kind.Kind, problem), nil
	}
	return nil, nil
}

func (c *catalog) inVersion(ctx context.Context, groupVersion string) ([]metav1.APIResource, error) {
	if served, asked := c.resources[groupVersion]; asked {
		return served, nil
	}
	list, err := c.discovery.ServerResourcesForGroupVersionWithContext(ctx, groupVersion)
	if apierrors.IsNotFound(err) {
		list = &metav1.APIResourceList{}
	} else if err != nil {
		return nil, err
	}
	c.resources[groupVersion] = list.APIResources
	return list.APIResources, nil
}

func (c *catalog) inGroup(ctx context.Context, name string) (all []metav1.APIResource, err error) {
	if c.groups == nil {
		if c.groups, err = c.discovery.ServerGroupsWithContext(ctx); err != nil {
			return nil, err
		}
	}
	i := slices.IndexFunc(c.groups.Groups, func(group metav1.APIGroup) bool { return group.Name == name })
	if i < 0 {
		return nil, nil
	}
	for _, version := range c.groups.Groups[i].Versions {
		served, err := c.inVersion(ctx, version.GroupVersion)
		if err != nil {
			return nil, err
		}
		all = append(all, served...)
	}
	return all, nil
}

// checkKind says what is wrong with a target's kind, if anything is.
func checkKind(target windowspec.Target, apiVersion string, served []metav1.APIResource) string {
	kind, advice := target.Kind.Kind, "see kubectl api-resources for its apiVersion"
	for _, r := range served {
		switch {
		case strings.Contains(r.Name, "/"): // A subresource.
		case r.Kind == kind && (r.Namespaced || target.IsNode()):
			return ""
		case r.Kind == kind:
			return "is cluster-scoped; a target must be a namespaced kind, or v1 Node"
		case strings.EqualFold(r.Kind, kind) || strings.EqualFold(r.Name, kind):
			advice = "write " + r.Kind
		}
	}
	return fmt.Sprintf("is not served by the cluster in %s; %s", apiVersion, advice)
}
