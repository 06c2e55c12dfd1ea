package registry

import (
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	addonsalpha "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/items"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/permit"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/record"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

var (
	// Scheme knows every kind that the server serves.
	Scheme = newScheme()
	// Codecs encodes and decodes the kinds of Scheme.
	Codecs = serializer.NewCodecFactory(Scheme)
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(capsule.AddToScheme(scheme))
	addInternalVersion(scheme, capsule.SchemeGroupVersion)
	utilruntime.Must(scheme.SetVersionPriority(capsule.SchemeGroupVersion))

	utilruntime.Must(addons.AddToScheme(scheme))
	addInternalVersion(scheme, addons.SchemeGroupVersion)
	utilruntime.Must(addonsalpha.AddToScheme(scheme))
	addInternalVersion(scheme, addonsalpha.SchemeGroupVersion)
	utilruntime.Must(scheme.SetVersionPriority(addons.SchemeGroupVersion, addonsalpha.SchemeGroupVersion))
	utilruntime.Must(scheme.AddFieldLabelConversionFunc(addons.SchemeGroupVersion.WithKind(addons.ResourcePermitKind), permit.Fields.Check))

	utilruntime.Must(tenure.AddToScheme(scheme))
	for _, kinds := range renamedKinds {
		scheme.AddKnownTypes(tenure.SchemeGroupVersion, kinds...)
	}
	addInternalVersion(scheme, tenure.SchemeGroupVersion)
	utilruntime.Must(scheme.AddFieldLabelConversionFunc(tenure.SchemeGroupVersion.WithKind(addons.ResourcePermitKind), permit.Fields.Check))
	utilruntime.Must(scheme.SetVersionPriority(tenure.SchemeGroupVersion))
	utilruntime.Must(scheme.AddFieldLabelConversionFunc(tenure.SchemeGroupVersion.WithKind(tenure.PermitRecordKind), record.Fields.Check))

	utilruntime.Must(scheme.AddConversionFunc((*url.Values)(nil), (*managed.ProcessedItemOptions)(nil),
		func(in, out any, _ conversion.Scope) error {
			return items.ParseOptions(*in.(*url.Values), out.(*managed.ProcessedItemOptions))
		}))

	// The generic server looks for request options and discovery kinds in the core group.
	core := schema.GroupVersion{Version: "v1"}
	metav1.AddToGroupVersion(scheme, core)
	scheme.AddUnversionedTypes(core,
		&metav1.Status{}, &metav1.APIVersions{}, &metav1.APIGroupList{}, &metav1.APIGroup{}, &metav1.APIResourceList{})
	return scheme
}

// addInternalVersion makes a version's structs their own internal form, so
// that nothing needs converting.
func addInternalVersion(scheme *runtime.Scheme, gv schema.GroupVersion) {
	internal := schema.GroupVersion{Group: gv.Group, Version: runtime.APIVersionInternal}
	for kind := range scheme.KnownTypes(gv) {
		obj, err := scheme.New(gv.WithKind(kind))
		utilruntime.Must(err)
		switch obj.(type) {
		case metav1.Object, metav1.ListInterface:
			if _, isStatus := obj.(*metav1.Status); !isStatus {
				scheme.AddKnownTypes(internal, obj)
			}
		}
	}
}

// withNumberCheck refuses requests that hold a number which clients could not read back.
type withNumberCheck struct {
	runtime.NegotiatedSerializer
}

func (s withNumberCheck) DecoderToVersion(decoder runtime.Decoder, version runtime.GroupVersioner) runtime.Decoder {
	return store.CheckNumbers(s.NegotiatedSerializer.DecoderToVersion(decoder, version))
}

// withoutProtobuf stops offering an encoding that the types do not have. If it
// were offered, the namespace controller would ask for it, fail, and never
// finish deleting a namespace.
type withoutProtobuf struct {
	runtime.NegotiatedSerializer
}

func (s withoutProtobuf) SupportedMediaTypes() []runtime.SerializerInfo {
	return slices.DeleteFunc(slices.Clone(s.NegotiatedSerializer.SupportedMediaTypes()),
		func(info runtime.SerializerInfo) bool { return info.MediaType == runtime.ContentTypeProtobuf })
}
