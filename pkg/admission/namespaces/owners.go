package namespaces

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
)

// optionalCallSeconds is how long an outage may delay a write that can do without the call.
const optionalCallSeconds int32 = 2

// mutate gives a namespace what its Tenant keeps on it, and takes references to Tenure's kinds off any namespace.
func (g *gate) mutate(ctx context.Context, r *request) *admissionv1.AdmissionResponse {
	sent, edit := r.after.DeepCopy(), g.update
	if r.Operation == admissionv1.Create {
		edit = g.assign
	}
	if err := edit(ctx, r); err != nil {
		return r.respond(err)
	}
	patch, response := r.patchFrom(sent), review.Allow()
	response.Warnings = r.warnings
	// Going backwards keeps the indexes of the remaining references valid.
	for i, reference := range slices.Backward(r.after.OwnerReferences) {
		if ownkinds.Served(g.Names).IsOwner(reference) {
			patch = append(patch, review.PatchOperation{Op: "remove", Path: fmt.Sprintf("/metadata/ownerReferences/%d", i)})
			response.Warnings = append(response.Warnings, fmt.Sprintf(
				"the owner reference to %s %+q was removed: the namespace would be deleted with its owner, or if Tenure's store were lost", reference.Kind, reference.Name))
		}
	}
	if err := review.SetPatch(response, patch); err != nil {
		return r.respond(err)
	}
	return response
}

// ownerWebhooks are called only for a namespace that refers to one of Tenure's kinds. During an outage a write that
// adds such a reference fails, because the server may come back with an empty store. A write that only keeps
// one passes, and Kubernetes' controllers make no other sort.
func (g *gate) ownerWebhooks() []registrationv1.MutatingWebhook {
	var terms []string
	for _, kind := range ownkinds.Served(g.Names) {
		terms = append(terms, fmt.Sprintf("r.kind == %q && r.apiVersion.startsWith(%q)", kind.Kind, kind.Group+"/"))
	}
	// Mutating webhooks run before validation, so a reference may lack any field.
	ours := "has(r.kind) && has(r.apiVersion) && (" + strings.Join(terms, " || ") + ")"
	const (
		references = "object.metadata.?ownerReferences.orValue([])"
		isNew      = "(oldObject == null || !oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.?uid == r.?uid))"
	)
	webhook := func(name, expression string) registrationv1.MutatingWebhook {
		return registrationv1.MutatingWebhook{
			Name:            name + ".namespaces." + review.GroupVersion.Group,
			MatchConditions: []registrationv1.MatchCondition{g.notServer(), {Name: name, Expression: references + ".exists(r, " + expression + ")"}},
			Rules:           namespaceRules(registrationv1.Create, registrationv1.Update),
		}
	}
	keeps := webhook("keeps-owner", ours)
	keeps.FailurePolicy, keeps.TimeoutSeconds = new(registrationv1.Ignore), new(optionalCallSeconds)
	return []registrationv1.MutatingWebhook{webhook("adds-owner", ours+" && "+isNew), keeps}
}
