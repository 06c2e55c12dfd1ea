package windows

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/plugin/permits"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// templatePrefix and a window's name make the name of the global template that offers exemptions from it.
// A name is all that a requester can go by, who sees neither windows nor the objects of a global template.
const templatePrefix = "exempt-"

func (s *steering) mayPatch(ctx context.Context) bool {
	return s.cluster.May(ctx, authorizationv1.ResourceAttributes{Verb: "patch", Group: s.cluster.ServedResource(resource).Group, Resource: resource.Resource, Name: s.name})
}

// requestExemption asks for a permit in the namespace, in place of an edit of the window.
func (s *steering) requestExemption(ctx context.Context, namespace string) error {
	if !s.exempts() {
		return fmt.Errorf("you are forbidden to patch changewindow/%s; an exemption that a permit granted ends with that permit, "+
			`which "kubectl tenure expire" can end early`, s.name)
	}
	template := templatePrefix + s.name
	err := permits.Obtain(ctx, s.env, s.format, &addons.ResourcePermit{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: template + "-"},
		Spec: addons.ResourcePermitSpec{
			Template: addons.TemplateReference{Kind: addons.GlobalResourcePermitTemplateKind, Name: template},
			Reason:   s.reason, Duration: managed.Duration(s.length.String()),
		},
	})
	if err != nil {
		return fmt.Errorf("you may not patch changewindow/%s, so a permit from the template %s was requested: %w", s.name, template, err)
	}
	return nil
}
