package doctor

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
)

var storedResources = map[api][]string{
	replications: {"tenantresources", "globaltenantresources"},
	permits:      {"resourcepermits", "resourcepermittemplates", "globalresourcepermittemplates"},
	windows:      {"changewindows"},
}

// checkStored looks for objects that the server can read only in part.
func (e *exam) checkStored(ctx context.Context) {
	for _, a := range []api{replications, permits, windows} {
		subject := "stored " + a.feature
		if !e.applies(a, subject) {
			continue
		}
		before := len(e.Findings)
		if slices.Contains(e.silent, a) {
			e.unchecked(subject, "list them", errServerSilent)
		} else if err := e.findUnreadable(ctx, a); err != nil {
			e.unchecked(subject, "list them", err)
		} else if len(e.Findings) == before {
			e.add(ok, subject, "all can be read", "")
		}
	}
}

func (e *exam) findUnreadable(ctx context.Context, a api) error {
	resources := storedResources[a]
	if a == replications && e.keepsTenancy() {
		resources = append([]string{"tenants", "tenantowners", "capsuleconfigurations"}, resources...)
	}
	a = e.served(a)
	for _, resource := range resources {
		list, err := e.Dynamic.Resource(a.WithResource(resource)).List(ctx, metav1.ListOptions{LabelSelector: marks.Unreadable})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			name, arguments := item.GetName(), item.GetName()
			if namespace := item.GetNamespace(); namespace != "" {
				name, arguments = namespace+"/"+name, name+" -n "+namespace
			}
			e.add(fault, item.GetKind()+" "+name,
				fmt.Sprintf("its %s cannot be read, so the server does not act on it", item.GetAnnotations()[marks.UnreadableFields]),
				fmt.Sprintf("Create it again after you have run: kubectl delete %s.%s %s", resource, a.Group, arguments))
		}
	}
	return nil
}
