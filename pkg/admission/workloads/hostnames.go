package workloads

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/pkg/admission/review"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

const (
	byRoute        = "workloads-route"
	releaseTimeout = 5 * time.Second
)

// route is what two Ingresses may not share.
type route struct{ host, path string }

// routesOf returns an Ingress's routes by their digests, which keep a reservation small.
func routesOf(ingress *networkingv1.Ingress) map[string]route {
	routes := map[string]route{}
	for _, rule := range ingress.Spec.Rules {
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			routes[digest(rule.Host+" "+path.Path)] = route{rule.Host, path.Path}
		}
	}
	return routes
}

// routesOnlyIn returns the routes that one Ingress has and the other lacks.
func routesOnlyIn(one, other *networkingv1.Ingress) map[string]route {
	routes := routesOf(one)
	for id := range routesOf(other) {
		delete(routes, id)
	}
	return routes
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// collision is a verdict, as opposed to a failure to reach one.
type collision string

func (c collision) Error() string { return string(c) }

func isCollision(err error) bool { return errors.As(err, new(collision)) }

// newRoutes are the routes that a request adds to an Ingress.
type newRoutes struct {
	ingress   *networkingv1.Ingress
	namespace *corev1.Namespace
	routes    map[string]route
}

func (g *gate) checkHostnames(ctx context.Context, r *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	switch err := g.admitRoutes(ctx, r); {
	case err == nil:
		return review.Allow()
	case g.RulesOnlyWarn:
		return &admissionv1.AdmissionResponse{Allowed: true, Warnings: []string{err.Error()}}
	case isCollision(err):
		return review.Deny(apierrors.NewForbidden(ingresses, r.Name, err))
	default:
		return review.Deny(apierrors.NewInternalError(err))
	}
}

func (g *gate) admitRoutes(ctx context.Context, r *admissionv1.AdmissionRequest) error {
	var before, after networkingv1.Ingress
	err := json.Unmarshal(r.Object.Raw, &after)
	if err == nil && r.Operation == admissionv1.Update {
		err = json.Unmarshal(r.OldObject.Raw, &before)
	}
	if err != nil {
		return fmt.Errorf("decode the Ingress: %w", err)
	}
	added := newRoutes{ingress: &after, namespace: g.cachedNamespace(r.Namespace), routes: routesOnlyIn(&after, &before)}
	if len(added.routes) == 0 {
		return nil
	}
	if added.namespace.Labels[tenantspec.CollisionScopeLabel] == "" {
		if added.namespace, err = g.liveNamespace(ctx, r.Namespace); err != nil {
			return err
		}
	}
	return review.Patiently(ctx, g.patience, isCollision, func() error {
		check := func(reservations *clientv3.GetResponse) error { return g.findCollision(added, reservations) }
		// An update that fails must not replace the reservation of one that succeeds, so the routes are in the key too.
		value := strings.Join(slices.Sorted(maps.Keys(added.routes)), " ")
		return review.Reservation{
			Store: g.Store, Among: g.reservations(), Key: g.reservationsOf(&after) + digest(value), Value: value, DryRun: ptr.Deref(r.DryRun, false),
		}.Take(ctx, check)
	})
}

// reservations starts the keys of the routes that some replica has admitted lately, and that the caches may lack.
func (g *gate) reservations() string { return g.StorePrefix + "/hostnames/" }

func (g *gate) reservationsOf(ingress *networkingv1.Ingress) string {
	return g.reservations() + ingress.Namespace + "/" + ingress.Name + "/" + string(ingress.UID) + "/"
}

func (g *gate) findCollision(added newRoutes, reservations *clientv3.GetResponse) error {
	reserved := map[string][]types.NamespacedName{}
	for _, reservation := range reservations.Kvs {
		names := strings.Split(strings.TrimPrefix(string(reservation.Key), g.reservations()), "/")
		for id := range strings.FieldsSeq(string(reservation.Value)) {
			reserved[id] = append(reserved[id], types.NamespacedName{Namespace: names[0], Name: names[1]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(added.routes)) {
		holders := reserved[id]
		cached, _ := g.ingresses.GetIndexer().ByIndex(byRoute, id) // The index exists.
		for _, object := range cached {
			holders = append(holders, cache.MetaObjectToName(object.(metav1.Object)).AsNamespacedName())
		}
		for _, holder := range holders {
			if err := added.collidesWith(holder, g.cachedNamespace(holder.Namespace).Labels[capsule.TenantLabel], added.routes[id]); err != nil {
				return err
			}
		}
	}
	return nil
}

// collidesWith names the other Ingress only if it is in the same Tenant.
func (n newRoutes) collidesWith(holder types.NamespacedName, holderTenant string, shared route) error {
	tenant, scope := n.namespace.Labels[capsule.TenantLabel], capsule.HostnameCollisionScope(n.namespace.Labels[tenantspec.CollisionScopeLabel])
	sameNamespace := holder.Namespace == n.namespace.Name
	sameTenant := sameNamespace || holderTenant == tenant
	inScope := map[capsule.HostnameCollisionScope]bool{
		capsule.CollisionsInNamespace: sameNamespace, capsule.CollisionsInTenant: sameTenant, capsule.CollisionsInCluster: sameTenant || holderTenant != "",
	}
	if !inScope[scope] || sameNamespace && holder.Name == n.ingress.Name {
		return nil
	}
	other := "an Ingress of another Tenant"
	if sameTenant {
		other = "the Ingress " + holder.String()
	}
	return collision(fmt.Sprintf("the host %q with the path %q is taken by %s: spec.ingressOptions.hostnameCollisionScope of the Tenant %s allows each pair once in a %s",
		shared.host, shared.path, other, tenant, scope))
}

func (g *gate) watchIngresses() error {
	_, err := g.ingresses.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(before, after any) { g.release(before.(*networkingv1.Ingress), after.(*networkingv1.Ingress)) },
		DeleteFunc: func(object any) {
			if ingress, ok := object.(*networkingv1.Ingress); ok {
				g.release(ingress, &networkingv1.Ingress{})
			}
		},
	})
	return errors.Join(err, g.ingresses.SetTransform(keepRoutes), g.ingresses.AddIndexers(cache.Indexers{byRoute: func(object any) ([]string, error) {
		return slices.Collect(maps.Keys(routesOf(object.(*networkingv1.Ingress)))), nil
	}}))
}

func keepRoutes(object any) (any, error) {
	ingress, ok := object.(*networkingv1.Ingress)
	if !ok {
		return object, nil
	}
	return &networkingv1.Ingress{
		ObjectMeta: metav1.ObjectMeta{Namespace: ingress.Namespace, Name: ingress.Name, UID: ingress.UID, ResourceVersion: ingress.ResourceVersion},
		Spec:       networkingv1.IngressSpec{Rules: ingress.Spec.Rules},
	}, nil
}

// release frees the routes that an Ingress has given up. If it fails, their reservations expire.
func (g *gate) release(before, after *networkingv1.Ingress) {
	dropped := routesOnlyIn(before, after)
	if len(dropped) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if err := g.deleteReservations(ctx, before, dropped); err != nil {
		klog.Background().Error(err, "Could not release a reservation", "ingress", klog.KObj(before))
	}
}

func (g *gate) deleteReservations(ctx context.Context, ingress *networkingv1.Ingress, routes map[string]route) error {
	reservations, err := g.Store.Get(ctx, g.reservationsOf(ingress), clientv3.WithPrefix())
	if err != nil {
		return err
	}
	among := func(id string) bool {
		_, found := routes[id]
		return found
	}
	for _, reservation := range reservations.Kvs {
		if slices.ContainsFunc(strings.Fields(string(reservation.Value)), among) {
			if _, err := g.Store.Delete(ctx, string(reservation.Key)); err != nil {
				return err
			}
		}
	}
	return nil
}
