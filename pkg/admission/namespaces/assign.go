package namespaces

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/tenure-k8s/tenure/internal/model/text"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// maxNamed bounds the Tenants that a refusal lists.
const maxNamed = 20

// assign gives a new namespace the labels, metadata and marks of its Tenant. Whether it may join is judged afterwards.
func (g *gate) assign(ctx context.Context, r *request) error {
	name, labelled := r.after.Labels[capsule.TenantLabel]
	if !labelled && r.caller.standing == user {
		err := g.patiently(ctx, func() (err error) {
			name, err = choose(g.directory.tenantsOf(g.directory.identify(r.UserInfo)), cmp.Or(r.after.Name, r.after.GenerateName))
			return err
		})
		if err != nil {
			return err
		}
	}
	tenant, err := g.tenant(ctx, name)
	if err == nil && r.caller.standing == user {
		// The policies run before the judging webhook, and would tell a stranger the Tenant's rules.
		err = g.checkOwner(ctx, r, name, tenant)
	}
	// A namespace that is restored before its Tenant keeps the marks of its backup.
	if err != nil || tenant == nil {
		return err
	}
	r.join(name)
	// A bad name is to be reported as a name, not as a label.
	if len(validation.IsDNS1123Label(r.after.Name)) > 0 {
		return nil
	}
	r.after.Labels[capsule.MemberNameLabel] = r.after.Name
	return g.giveMetadata(r, tenant)
}

// choose picks among a user's Tenants, for a namespace that names none.
func choose(tenants []string, namespace string) (chosen string, err error) {
	if len(tenants) == 1 {
		return tenants[0], nil
	}
	for _, tenant := range tenants {
		if strings.HasPrefix(namespace, tenant+"-") && len(tenant) > len(chosen) {
			chosen = tenant
		}
	}
	if chosen == "" {
		return "", refuse("a user's namespace must join one of their Tenants: %s", advise(tenants))
	}
	return chosen, nil
}

// advise tells a user how to name one of their Tenants.
func advise(tenants []string) string {
	if len(tenants) == 0 {
		return "you own no Tenant; ask an administrator to make you an owner of one"
	}
	return fmt.Sprintf("you own %s; set the label %s to one of them, or leave it out and start the name with %q or the like",
		text.Join(tenants, maxNamed), capsule.TenantLabel, tenants[0]+"-")
}

func (r *request) join(tenant string) {
	// kube-apiserver would generate the name only after this call, too late for its label.
	if r.after.Name == "" && r.after.GenerateName != "" {
		r.after.Name = names.SimpleNameGenerator.GenerateName(r.after.GenerateName)
	}
	metav1.SetMetaDataLabel(&r.after, capsule.TenantLabel, tenant)
	metav1.SetMetaDataLabel(&r.after, capsule.MemberLabel, tenant)
}

// patchFrom returns the operations that turn the metadata as it was sent into r.after.
func (r *request) patchFrom(sent *metav1.ObjectMeta) (patch []review.PatchOperation) {
	if r.after.Name != sent.Name {
		patch = append(patch, review.PatchOperation{Op: "add", Path: "/metadata/name", Value: r.after.Name})
	}
	if !maps.Equal(r.after.Labels, sent.Labels) {
		patch = append(patch, review.PatchOperation{Op: "add", Path: "/metadata/labels", Value: r.after.Labels})
	}
	if !maps.Equal(r.after.Annotations, sent.Annotations) {
		patch = append(patch, review.PatchOperation{Op: "add", Path: "/metadata/annotations", Value: r.after.Annotations})
	}
	return patch
}
