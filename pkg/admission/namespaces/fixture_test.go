package namespaces

import (
	"encoding/json"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	ownfake "github.com/tenure-k8s/tenure/pkg/generated/clientset/versioned/fake"
	"github.com/tenure-k8s/tenure/pkg/generated/informers/externalversions"
)

const users = "projectcapsule.dev"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTestGate fills the caches by hand. In its cluster, only the caller steward has any right.
func newTestGate(t testing.TB, store *clientv3.Client, objects ...runtime.Object) *gate {
	t.Helper()
	cluster, own := fake.NewSimpleClientset(), ownfake.NewSimpleClientset()
	cluster.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		access := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		access.Status.Allowed = access.Spec.User == "steward"
		return true, access, nil
	})
	g, err := newGate(review.Environment{
		Cluster: cluster, ClusterInformers: informers.NewSharedInformerFactory(cluster, 0),
		Own: own, Informers: externalversions.NewSharedInformerFactory(own, 0),
		Store: store, ServerUsername: "server", Resync: func() {},
	})
	must(t, err)
	g.patience = wait.Backoff{Steps: 1}
	for _, object := range objects {
		switch object.(type) {
		case *capsule.Tenant:
			must(t, own.Tracker().Add(object))
			must(t, g.directory.tenants.GetStore().Add(object))
		case *capsule.TenantOwner:
			must(t, g.directory.owners.GetStore().Add(object))
		default:
			must(t, g.directory.configurations.GetStore().Add(object))
		}
	}
	return g
}

func tenant(name, owner string, edits ...func(*capsule.Tenant)) *capsule.Tenant {
	made := &capsule.Tenant{ObjectMeta: metav1.ObjectMeta{Name: name}}
	made.Spec.Owners = []capsule.Owner{{Kind: capsule.OwnerUser, Name: owner}}
	for _, edit := range edits {
		edit(made)
	}
	return made
}

// member is a namespace with the labels of a Tenant, or with none if that is empty.
func member(name, tenant string) *corev1.Namespace {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if tenant != "" {
		namespace.Labels = map[string]string{capsule.TenantLabel: tenant, capsule.MemberLabel: tenant, capsule.MemberNameLabel: name}
	}
	return namespace
}

// call takes the caller as a username and its groups, separated by spaces.
func call(who string, before, after *corev1.Namespace) *admissionv1.AdmissionRequest {
	fields := strings.Fields(who)
	sent := &admissionv1.AdmissionRequest{Operation: admissionv1.Update, UserInfo: authenticationv1.UserInfo{Username: fields[0], Groups: fields[1:]}}
	if before == nil {
		sent.Operation = admissionv1.Create
	} else {
		sent.OldObject.Raw, _ = json.Marshal(before)
	}
	if after == nil {
		sent.Operation = admissionv1.Delete
	} else {
		sent.Object.Raw, _ = json.Marshal(after)
	}
	return sent
}
