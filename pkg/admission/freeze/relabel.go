package freeze

import (
	"context"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/engine/windowspec"
)

const namespacesResource = "namespaces"

// checkRelabelling keeps a namespace from leaving a freeze, unless the caller
// could as well change the window.
func (f *freezer) checkRelabelling(ctx context.Context, r *request, windows []window) error {
	sent, err := r.metadata()
	if err != nil || r.Operation != admissionv1.Update || sent.before == nil || sent.after == nil || sent.before.Metadata.DeletionTimestamp != "" {
		return err
	}
	before := &metav1.ObjectMeta{Name: r.Name, Labels: sent.before.Metadata.Labels}
	after := &metav1.ObjectMeta{Name: r.Name, Labels: sent.after.Metadata.Labels}
	for _, w := range windows {
		if !w.Selects(before, f.ServerNamespace, r.now) || w.Selects(after, f.ServerNamespace, r.now) || !w.freezesNamespaces(r.now) {
			continue
		}
		switch decision, _, err := f.Authorizer.Authorize(ctx, r.updateOf(w, f.Names.Of(addons.SchemeGroupVersion))); {
		case decision == authorizer.DecisionAllow:
		case err != nil:
			return unavailable("ask who may update ChangeWindow "+w.Name, err)
		default:
			return forbidden(fmt.Sprintf(
				"these labels would take namespace %s out of ChangeWindow %s, which is in force: that takes the right to update the window", r.Name, w.Name))
		}
	}
	return nil
}

func (w window) freezesNamespaces(now time.Time) bool {
	state := w.Schedule.At(now)
	return slices.ContainsFunc(w.Rules, func(rule windowspec.Entry) bool {
		return rule.InForce(state, now) && slices.ContainsFunc(rule.Targets, func(t windowspec.Target) bool { return !t.IsNode() })
	})
}

// updateOf asks whether the caller may update a window.
func (r *request) updateOf(w window, served schema.GroupVersion) authorizer.Attributes {
	caller := &user.DefaultInfo{Name: r.UserInfo.Username, UID: r.UserInfo.UID, Groups: r.UserInfo.Groups, Extra: map[string][]string{}}
	for key, values := range r.UserInfo.Extra {
		caller.Extra[key] = values
	}
	return authorizer.AttributesRecord{
		User: caller, Verb: "update", ResourceRequest: true, Name: w.Name,
		APIGroup: served.Group, APIVersion: served.Version, Resource: "changewindows",
	}
}
