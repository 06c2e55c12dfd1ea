// Package namespaces decides who may create, relabel and delete the namespaces
// of Tenants, holds their metadata to the Tenant's rules, and keeps users
// from writing in cordoned ones.
package namespaces

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// gate answers the calls about Namespaces.
type gate struct {
	review.Environment
	directory *directory
	quota     *quota
	patience  wait.Backoff
}

// New returns two hooks: one assigns a new namespace to its Tenant and removes
// owner references, and the other judges the outcome, whatever else has mutated it.
func New(env review.Environment) ([]review.Hook, error) {
	g, err := newGate(env)
	if err != nil {
		return nil, err
	}
	synced := func() bool { return g.directory.synced() && g.quota.namespaces.HasSynced() }
	return []review.Hook{
		{Resource: "namespaceassignmentreviews", Review: g.handler(g.mutate), Webhooks: g.assigningWebhooks, Synced: synced},
		{Resource: "namespacereviews", Review: g.handler(g.judge), Webhooks: g.judgingWebhooks, Synced: synced, SideEffects: true},
	}, nil
}

func newGate(env review.Environment) (*gate, error) {
	directory, err := newDirectory(env)
	if err != nil {
		return nil, fmt.Errorf("index Tenants by owner: %w", err)
	}
	quota, err := newQuota(env)
	if err != nil {
		return nil, fmt.Errorf("index namespaces by Tenant: %w", err)
	}
	return &gate{Environment: env, directory: directory, quota: quota, patience: review.CacheLag}, nil
}

// request is a call about one Namespace. An absent object is left empty.
type request struct {
	*admissionv1.AdmissionRequest
	caller        caller
	before, after metav1.ObjectMeta
	// warnings tell the caller how after was changed.
	warnings []string
}

// refusal is a verdict, as opposed to a failure to reach one.
type refusal string

func (r refusal) Error() string { return string(r) }

func refuse(format string, args ...any) error {
	return refusal(fmt.Sprintf(format, args...))
}

func (g *gate) handler(answer func(context.Context, *request) *admissionv1.AdmissionResponse) review.Handler {
	return func(ctx context.Context, sent *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
		if sent.UserInfo.Username == g.ServerUsername {
			return review.Allow()
		}
		r := &request{AdmissionRequest: sent, caller: g.directory.identify(sent.UserInfo)}
		if err := errors.Join(decode(sent.OldObject, &r.before), decode(sent.Object, &r.after)); err != nil {
			return review.Deny(apierrors.NewBadRequest("the object is not a Namespace: " + err.Error()))
		}
		return answer(ctx, r)
	}
}

func (g *gate) judge(ctx context.Context, r *request) *admissionv1.AdmissionResponse {
	switch r.Operation {
	case admissionv1.Create:
		return r.respond(g.checkCreate(ctx, r))
	case admissionv1.Delete:
		return r.respond(g.checkDelete(ctx, r))
	default:
		return r.respond(g.checkUpdate(ctx, r))
	}
}

func decode(raw runtime.RawExtension, into *metav1.ObjectMeta) error {
	if len(raw.Raw) == 0 {
		return nil
	}
	var object metav1.PartialObjectMetadata
	err := json.Unmarshal(raw.Raw, &object)
	*into = object.ObjectMeta
	return err
}

func (r *request) respond(err error) *admissionv1.AdmissionResponse {
	namespaces := corev1.Resource("namespaces")
	switch {
	case err == nil:
		return review.Allow()
	case errors.Is(err, errExists):
		return review.Deny(apierrors.NewAlreadyExists(namespaces, r.Name))
	case errors.As(err, new(refusal)):
		return review.Deny(apierrors.NewForbidden(namespaces, r.Name, err))
	default:
		return review.Deny(apierrors.NewInternalError(err))
	}
}

func (g *gate) patiently(ctx context.Context, check func() error) error {
	return review.Patiently(ctx, g.patience, func(err error) bool { return errors.As(err, new(refusal)) }, check)
}

// tenant reads the store, so that a Tenant made or cordoned a moment ago
// counts. It returns nil if there is none of that name.
func (g *gate) tenant(ctx context.Context, name string) (*capsule.Tenant, error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return nil, nil
	}
	tenant, err := g.Own.CapsuleV1beta2().Tenants().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read Tenant %s: %w", name, err)
	}
	return tenant, nil
}
