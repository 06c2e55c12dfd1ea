package namespaces

import (
	"context"
	"errors"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	byTenant       = "namespaces-tenant"
	releaseTimeout = 5 * time.Second
)

var errExists = errors.New("the namespace exists")

// quota counts a Tenant's namespaces: those in the cache, and those that some
// replica has admitted lately. The latter are reservations, one key each in the
// store, which end when they expire or their namespace leaves the Tenant.
type quota struct {
	store      *clientv3.Client
	prefix     string
	namespaces cache.SharedIndexInformer
	cluster    corev1client.NamespaceInterface
}

func newQuota(env review.Environment) (*quota, error) {
	q := &quota{
		store: env.Store, prefix: env.StorePrefix + "/reservations/",
		namespaces: env.ClusterInformers.Core().V1().Namespaces().Informer(), cluster: env.Cluster.CoreV1().Namespaces(),
	}
	_, err := q.namespaces.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) {
			if tenantOf(before) != tenantOf(after) {
				q.release(before)
			}
		},
		DeleteFunc: q.release,
	})
	return q, errors.Join(err, q.namespaces.AddIndexers(cache.Indexers{byTenant: func(obj any) ([]string, error) { return []string{tenantOf(obj)}, nil }}))
}

func tenantOf(namespace any) string {
	return namespace.(*corev1.Namespace).Labels[capsule.TenantLabel]
}

func (q *quota) keysOf(tenant string) string {
	return q.prefix + tenant + "/"
}

// key has the UID in it, so that the end of one namespace frees nothing of its successor's.
func (q *quota) key(tenant string, namespace *metav1.ObjectMeta) string {
	return q.keysOf(tenant) + namespace.Name + "/" + string(namespace.UID)
}

// reserve takes a place for the request's namespace. A dry run only checks that there is one.
func (q *quota) reserve(ctx context.Context, tenant *capsule.Tenant, r *request) error {
	if err := q.checkAbsent(ctx, r); err != nil {
		return err
	}
	return review.Reservation{
		Store: q.store, Among: q.keysOf(tenant.Name), Key: q.key(tenant.Name, &r.after), Value: r.after.Name, DryRun: ptr.Deref(r.DryRun, false),
	}.Take(ctx, func(reservations *clientv3.GetResponse) error { return q.checkRoom(tenant, r.after.Name, reservations) })
}

// checkAbsent keeps a create that is bound to fail from holding a place.
func (q *quota) checkAbsent(ctx context.Context, r *request) error {
	if _, cached, _ := q.namespaces.GetStore().GetByKey(r.after.Name); !cached || r.Operation != admissionv1.Create {
		return nil
	}
	switch _, err := q.cluster.Get(ctx, r.after.Name, metav1.GetOptions{}); {
	case err == nil:
		return errExists
	case apierrors.IsNotFound(err):
		return nil
	default:
		return fmt.Errorf("read Namespace %s: %w", r.after.Name, err)
	}
}

func (q *quota) checkRoom(tenant *capsule.Tenant, namespace string, reservations *clientv3.GetResponse) error {
	members, _ := q.namespaces.GetIndexer().IndexKeys(byTenant, tenant.Name) // The index exists.
	others := sets.New(members...)
	for _, reservation := range reservations.Kvs {
		others.Insert(string(reservation.Value))
	}
	if limit := int(*tenant.Spec.NamespaceOptions.Quota); others.Delete(namespace).Len() >= limit {
		var pending string
		if n := others.Delete(members...).Len(); n > 0 {
			pending = fmt.Sprintf(" (recent requests hold %d of the places, for up to %d seconds if they failed)", n, review.ReservationSeconds)
		}
		return refuse("the Tenant %s has reached its namespaceOptions.quota of %d%s: delete a namespace, or ask an administrator to raise the quota",
			tenant.Name, limit, pending)
	}
	return nil
}

// release frees the place of a namespace that has left. If it fails, the reservation expires.
func (q *quota) release(obj any) {
	namespace, ok := obj.(*corev1.Namespace)
	if !ok || tenantOf(namespace) == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if _, err := q.store.Delete(ctx, q.key(tenantOf(namespace), &namespace.ObjectMeta)); err != nil {
		klog.Background().Error(err, "Could not release a reservation", "namespace", namespace.Name)
	}
}
