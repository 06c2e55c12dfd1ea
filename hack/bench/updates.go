package main

import (
	"encoding/base64"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
)

// updates finds Tenure's share of an edit and of a rotation.
func (b *bench) updates() {
	b.rollOut(b.notes("one"))
	copies := b.copyLogin()
	floor := b.floor(b.size)
	edit := b.rollOut(b.notes("two"))
	b.settle()
	rotation := b.timeRotation()
	b.settle()

	// A paused server repairs nothing, and kube-apiserver sees no outage in so short a time.
	b.check(b.cluster.PauseTenure())
	bareEdit := b.bareUpdates(ref{configMaps, "", "note-0"}, "value", "six")
	bareRotation := b.bareUpdates(ref{secrets, "", login.name}, "password", base64.StdEncoding.EncodeToString([]byte(rand.String(33))))
	b.check(b.cluster.KillTenure())
	b.restart()

	b.recordRatio(rowBareEdit, bareEdit, floor)
	b.recordRatio(rowEditShare, edit, bareEdit)
	b.recordRatio(rowBareRotation, bareRotation, floor)
	b.recordRatio(rowRotationShare, rotation, bareRotation)
	b.remove(copies.ref())
	b.remove(b.notes("two").ref())
}

// bareUpdates gives every copy another value, by the requests that the engine would send: with its credentials,
// impersonation, marks, precondition and options.
func (b *bench) bareUpdates(copies ref, key, value string) time.Duration {
	config, err := clientcmd.BuildConfigFromFlags("", b.cluster.TenureKubeconfig())
	if !b.check(err) {
		return 0
	}
	config.QPS, config.Impersonate.UserName = -1, serviceaccount.MakeUsername(localcluster.Namespace, account.DefaultExecutor)
	config.Impersonate.Extra = map[string][]string{marks.EngineExtra: {"true"}}
	client, err := metadata.NewForConfig(config)
	b.check(err)
	list, err := b.endpoint(copies).List(b.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + copies.name + ",metadata.namespace!=" + home})
	if !b.check(err) {
		return 0
	}
	bodies := make([][]byte, len(list.Items))
	for i := range list.Items {
		object := list.Items[i].DeepCopy()
		object.SetManagedFields(nil)
		object.SetResourceVersion("")
		object.SetCreationTimestamp(metav1.Time{})
		b.check(unstructured.SetNestedField(object.Object, value, "data", key))
		bodies[i], err = json.Marshal(object)
		b.check(err)
	}
	b.settle()
	return b.each(len(bodies), func(i int) {
		live := &list.Items[i]
		options := metav1.PatchOptions{FieldManager: live.GetManagedFields()[0].Manager, FieldValidation: metav1.FieldValidationIgnore}
		_, err := client.Resource(copies.resource).Namespace(live.GetNamespace()).Patch(b.ctx, live.GetName(), types.ApplyPatchType, bodies[i], options)
		b.check(err)
	})
}

// threeMembers compares a fan-out, an edit and a rotation with those of a single replica.
func (b *bench) threeMembers() {
	measure := func() (times [3]time.Duration) {
		copies := b.copyLogin()
		for i, value := range []string{"one", "two"} {
			b.settle()
			times[i] = b.rollOut(b.notes(value))
		}
		b.settle()
		times[2] = b.timeRotation()
		b.remove(copies.ref())
		b.remove(b.notes("two").ref())
		return times
	}
	b.restart()
	one := measure()
	members, err := b.cluster.StartMembers(b.ctx)
	if !b.check(err) {
		return
	}
	b.apply(ref{tenants, "", manager}, "kind: Tenant")
	three := measure()
	b.check(members.Close())
	b.restart()
	for i, r := range []row{rowMembersFanOut, rowMembersEdit, rowMembersRotation} {
		b.recordRatio(r, three[i], one[i])
	}
}
