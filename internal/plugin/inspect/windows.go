package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
	"github.com/tenure-k8s/tenure/pkg/engine/schedule"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

const defaultServerNamespace = "tenure-system"

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

// setting is what decides whether a window reaches an object.
type setting struct {
	*inquiry
	object *metav1.PartialObjectMetadata
	// home is nil for a Node, and if homeErr is set.
	home            *corev1.Namespace
	homeErr         error
	serverNamespace string
	// user is nil if the cluster would not say.
	user *authenticationv1.UserInfo
}

func (q *inquiry) findWindows(ctx context.Context, object *metav1.PartialObjectMetadata) {
	ownKind := q.kind().Group == capsule.GroupName || q.kind().Group == v1alpha1.GroupName || q.kind().Group == tenure.GroupName
	if ownKind || q.namespace == "" && q.kind() != (schema.GroupKind{Kind: "Node"}) {
		return
	}
	list, err := q.cluster.Tenure.AddonsV1alpha1().ChangeWindows().List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		q.add(unknown, "", "a freeze may cover it: "+cannot("list ChangeWindows", err))
		q.explainUnnamedWindow(ctx, object)
	}
	if err != nil || len(list.Items) == 0 {
		return
	}
	s := q.setting(ctx, object)
	for i := range list.Items {
		s.explainWindow(ctx, &list.Items[i])
	}
}

func (q *inquiry) setting(ctx context.Context, object *metav1.PartialObjectMetadata) *setting {
	s := &setting{inquiry: q, object: object, serverNamespace: defaultServerNamespace}
	if q.namespace != "" {
		s.home, s.homeErr = q.cluster.Kube.CoreV1().Namespaces().Get(ctx, q.namespace, metav1.GetOptions{})
	}
	served := q.cluster.Served(v1alpha1.SchemeGroupVersion)
	if service, err := q.cluster.Dynamic.Resource(apiServices).Get(ctx, served.Version+"."+served.Group, metav1.GetOptions{}); err == nil {
		s.serverNamespace, _, _ = unstructured.NestedString(service.Object, "spec", "service", "namespace")
	}
	if self, err := q.cluster.Kube.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		s.user = &self.Status.UserInfo
	}
	return s
}

func (s *setting) among(targets []windowspec.Target) bool {
	return slices.ContainsFunc(targets, func(t windowspec.Target) bool {
		return t.IsNode() == (s.namespace == "") && t.Matches(s.mapping.GroupVersionKind) && t.Selector.Matches(labels.Set(s.object.Labels))
	})
}

func (s *setting) explainWindow(ctx context.Context, window *v1alpha1.ChangeWindow) {
	name := "ChangeWindow " + window.Name
	compiled, errs := windowspec.Compile(&window.Spec, field.NewPath("spec"))
	if len(errs) > 0 {
		s.add(unknown, name, "this plugin cannot read it: "+errs[0].Error())
		return
	}
	part := s.explainPatches(ctx, window, compiled.Actions)
	switch {
	case window.Spec.Suspend || window.DeletionTimestamp != nil || !s.among(compiled.Targets):
		return
	case s.homeErr != nil:
		s.add(unknown, name, "it targets such objects, but "+cannot("get the namespace", s.homeErr))
		return
	}
	// A namespace that is exempt now is explained as of the end of its exemption.
	at := s.now
	for _, exemption := range window.Spec.ExemptNamespaces {
		if exemption.Name == s.namespace && exemption.Until.After(at) {
			at = exemption.Until.Time
		}
	}
	if s.home != nil && (s.home.DeletionTimestamp != nil || !compiled.Selects(s.home, s.serverNamespace, at)) {
		return
	}
	state := compiled.Schedule.At(at)
	for _, rule := range compiled.Rules {
		if s.among(rule.Targets) {
			s.explainRule(name, rule, state, at)
		}
	}
	for _, action := range compiled.Actions {
		switch text := fmt.Sprintf("action %q", action.Name); {
		case !s.among(action.Targets):
		case state.Active && at.Equal(s.now):
			if !part.explained.Has(action.Name) {
				s.explainUnpatched(window, text, part)
			}
		case state.Active:
			s.addUntil(upcoming, name, text+" targets it after the namespace's exemption ends at "+s.moment(at), state.End)
		case !state.Start.IsZero():
			s.addUntil(upcoming, name, text+" targets it from "+s.moment(state.Start), state.End)
		}
	}
}

func (s *setting) explainRule(window string, rule windowspec.Entry, state schedule.State, at time.Time) {
	// next is when the rule comes into force or leaves it.
	next := state.Start
	if state.Active {
		next = state.End
	}
	switch text := s.describeRule(rule); {
	case rule.InForce(state, at) && at.Equal(s.now):
		s.addUntil(frozen, window, text, next)
	case rule.InForce(state, at):
		s.addUntil(upcoming, window, text+" after the namespace's exemption ends at "+s.moment(at), next)
	case next.IsZero():
	case state.Active:
		s.add(upcoming, window, text+" from "+s.moment(next))
	default:
		s.addUntil(upcoming, window, text+" from "+s.moment(next), state.End)
	}
}

func (s *setting) describeRule(rule windowspec.Entry) string {
	text := fmt.Sprintf("rule %q denies %s", rule.Name, strings.Join(rule.Operations, ", "))
	if subresources := rule.Subresources; subresources[0] != "" {
		text += " of the subresource " + strings.Join(subresources, ", ")
	} else if len(subresources) > 1 {
		text += " of it and the subresource " + strings.Join(subresources[1:], ", ")
	}
	if rule.HasConditions() {
		text += " if its matchConditions hold"
	}
	if s.user != nil && !rule.Admits(rule.Operations[0], rule.Subresources[0], *s.user) {
		text += " (not to you)"
	}
	return text
}
