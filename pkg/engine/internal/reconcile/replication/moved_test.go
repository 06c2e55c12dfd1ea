package replication

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/kubernetes/scheme"
	restfake "k8s.io/client-go/rest/fake"

	"github.com/tenure-k8s/tenure/internal/model/beside"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// markMoved gives a replication this value of the annotation, or no annotations if it is empty.
func (f *fixture) markMoved(name, value string) {
	f.edit(name, func(object *capsule.GlobalTenantResource) {
		if object.Default(); value == "" {
			object.Annotations = nil
		} else {
			object.Annotations = map[string]string{marks.FromCapsule: value}
		}
	})
	f.wait(predecessorPoll)
}

func TestTheAnnotationOfAMoveIsPutBack(t *testing.T) {
	scenario(t, func(f *fixture) {
		after := func(value string) string {
			f.markMoved("copies", value)
			return f.get(key{Name: "copies"}).Annotations[marks.FromCapsule]
		}
		f.apply("copies", raw("x"))
		f.equal("never moved", after(""), "")
		f.markMoved("copies", "true")
		f.equal("dropped", after(""), "true")
		f.equal("turned off", after("false"), "false")
		f.equal("dropped once it is off", after(""), "")

		claim := *f.Ledger.OfParent("copies")[0]
		claim.FromCapsule = true
		f.Ledger.Put(claim)
		f.restart()
		f.equal("dropped while no engine ran", after(""), "true")
	})
}

func TestATakeOverWaitsUntilCapsulesReplicationHasGone(t *testing.T) {
	scenario(t, func(f *fixture) {
		var answer atomic.Int64
		f.Directory.Capsule = &beside.Reader{Client: &restfake.RESTClient{
			NegotiatedSerializer: scheme.Codecs.WithoutConversion(),
			Client: restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
				if strings.HasSuffix(request.URL.Path, "/globaltenantresources/copies") {
					return &http.Response{StatusCode: int(answer.Load()), Body: http.NoBody}, nil
				}
				return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
			}),
		}}
		answer.Store(http.StatusOK)
		f.markMoved("copies", "true")
		f.apply("copies", raw("x"))
		f.did()
		f.equal("it says why", strings.Contains(f.ready("copies"), "Capsule has a replication of this name"), true)

		answer.Store(http.StatusForbidden)
		f.wait(predecessorPoll)
		f.did()

		answer.Store(http.StatusNotFound)
		f.wait(predecessorPoll)
		f.did("apply ConfigMap a/x", "apply ConfigMap b/x")
	})
}
