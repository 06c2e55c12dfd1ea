package workloads

import (
	"context"
	"encoding/json"
	"maps"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// subject has the fields that can get a default, of all kinds.
type subject struct {
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec *struct {
		NodeSelector      map[string]string `json:"nodeSelector"`
		PriorityClassName *string           `json:"priorityClassName"`
		RuntimeClassName  string            `json:"runtimeClassName"`
		StorageClassName  *string           `json:"storageClassName"`
		IngressClassName  *string           `json:"ingressClassName"`
		GatewayClassName  string            `json:"gatewayClassName"`
	} `json:"spec"`
}

// fillDefaults never refuses. What it cannot fill in, the policies judge as they would during an outage.
func (g *gate) fillDefaults(ctx context.Context, r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response := review.Allow()
	if g.RulesOnlyWarn {
		return response
	}
	if err := g.patchDefaults(ctx, r, response); err != nil {
		klog.FromContext(ctx).Error(err, "Could not fill in a Tenant's defaults", "resource", r.Resource.Resource, "namespace", r.Namespace)
	}
	return response
}

func (g *gate) patchDefaults(ctx context.Context, r *admissionv1.AdmissionRequest, response *admissionv1.AdmissionResponse) error {
	var object subject
	if err := json.Unmarshal(r.Object.Raw, &object); err != nil {
		return err
	}
	patch := g.defaultsFor(r, object, g.cachedNamespace(r.Namespace))
	if len(patch) == 0 && r.Operation == admissionv1.Create {
		namespace, err := g.liveNamespace(ctx, r.Namespace)
		if err != nil {
			return err
		}
		patch = g.defaultsFor(r, object, namespace)
	}
	return review.SetPatch(response, patch)
}

func (g *gate) defaultsFor(r *admissionv1.AdmissionRequest, object subject, namespace *corev1.Namespace) (p patch) {
	defaults, spec := tenantspec.ReadDefaults(namespace.Annotations), object.Spec
	if spec == nil {
		return nil // Validation refuses the object.
	}
	annotated := func(key string) bool {
		_, found := object.Metadata.Annotations[key]
		return found
	}
	switch (schema.GroupResource{Group: r.Resource.Group, Resource: r.Resource.Resource}) {
	case services:
		p.addMetadata(object, defaults.Service)
	case pods:
		p.addMetadata(object, defaults.Pod)
		if r.Operation == admissionv1.Create {
			p.addEntries("/spec/nodeSelector", spec.NodeSelector, defaults.NodeSelector)
			// After a webhook's change, kube-apiserver runs its own admission again. That gives the Pod the overhead
			// and scheduling of its RuntimeClass, and the priority and preemption policy that are cleared here.
			p.setClass("runtimeClassName", defaults.RuntimeClass, spec.RuntimeClassName == "")
			p.setClass("priorityClassName", defaults.PriorityClass, g.priorities.unchosen(spec.PriorityClassName), "priority", "preemptionPolicy")
		}
	case claims:
		p.setClass("storageClassName", defaults.StorageClass, g.storage.unchosen(spec.StorageClassName) && !annotated(corev1.BetaStorageClassAnnotation))
	case ingresses:
		p.setClass("ingressClassName", defaults.IngressClass, g.ingressClasses.unchosen(spec.IngressClassName) && !annotated(tenantspec.IngressClassAnnotation))
	case gateways:
		p.setClass("gatewayClassName", defaults.GatewayClass, spec.GatewayClassName == "")
	}
	return p
}

type patch []review.PatchOperation

// set also replaces a value that is there.
func (p *patch) set(path string, value any) {
	*p = append(*p, review.PatchOperation{Op: "add", Path: path, Value: value})
}

// setClass also clears the fields that followed from the former class.
func (p *patch) setClass(field, class string, needed bool, derived ...string) {
	if class == "" || !needed {
		return
	}
	p.set("/spec/"+field, class)
	for _, field := range derived {
		p.set("/spec/"+field, json.RawMessage("null"))
	}
}

func (p *patch) addMetadata(object subject, wanted capsule.AdditionalMetadata) {
	p.addEntries("/metadata/labels", object.Metadata.Labels, wanted.Labels)
	p.addEntries("/metadata/annotations", object.Metadata.Annotations, wanted.Annotations)
}

// addEntries keeps the object's own values, for the policies to refuse. If it replaced a label that a ReplicaSet
// selects by, the ReplicaSet would create Pods without end.
func (p *patch) addEntries(path string, own, wanted map[string]string) {
	merged := map[string]string{}
	maps.Copy(merged, wanted)
	maps.Copy(merged, own)
	if len(merged) > len(own) {
		p.set(path, merged)
	}
}
