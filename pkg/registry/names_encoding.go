package registry

import (
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// withOwnName puts tenure.dev into the parts of a response that conversion does not reach. The items of a list
// have the apiVersion that they were stored with, and an error names the group that its storage was built for.
type withOwnName struct {
	runtime.NegotiatedSerializer
}

func (s withOwnName) EncoderForVersion(encoder runtime.Encoder, version runtime.GroupVersioner) runtime.Encoder {
	return ownNameEncoder{s.NegotiatedSerializer.EncoderForVersion(encoder, version)}
}

type ownNameEncoder struct{ runtime.Encoder }

func (e ownNameEncoder) Encode(obj runtime.Object, w io.Writer) error {
	if status, ok := obj.(*metav1.Status); ok {
		obj = renameStatus(status)
	} else if meta.IsListType(obj) {
		// Each request has a list of its own. The only error is that the items are not objects, and so have no apiVersion.
		_ = meta.EachListItem(obj, func(item runtime.Object) error {
			if kind := item.GetObjectKind().GroupVersionKind(); renamedKinds[kind.GroupVersion()] != nil {
				item.GetObjectKind().SetGroupVersionKind(tenure.SchemeGroupVersion.WithKind(kind.Kind))
			}
			return nil
		})
	}
	return e.Encoder.Encode(obj, w)
}

func renameStatus(status *metav1.Status) *metav1.Status {
	for gv := range renamedKinds {
		if status.Details != nil && status.Details.Group == gv.Group {
			stored := schema.GroupKind{Group: gv.Group, Kind: status.Details.Kind}
			status = status.DeepCopy()
			status.Details.Group = tenure.GroupName
			status.Message = strings.Replace(status.Message, stored.String(), stored.Kind+"."+tenure.GroupName, 1)
		}
	}
	return status
}
