package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
)

const (
	// serverName is that of the Service, the workload and the server's ClusterRoleBinding.
	serverName       = "tenure"
	defaultNamespace = "tenure-system"
	podSelector      = "app.kubernetes.io/name=tenure,app.kubernetes.io/component in (server,hand-over)"
	componentLabel   = "app.kubernetes.io/component"
)

// scene is what the cluster shows of a server that does not answer. An object that does not exist is nil.
type scene struct {
	commands
	now time.Time
	// registration is nil if the server has never started.
	registration *apiregistrationv1.APIService
	// bound says that the server's ClusterRoleBinding exists, which outlives the namespace.
	bound bool
	// own are the APIs whose APIServices lead to the server. The others may be Capsule's.
	own []api

	home       *corev1.Namespace
	service    *corev1.Service
	deployment *appsv1.Deployment
	members    *appsv1.StatefulSet
	pods       []corev1.Pod
	claims     []corev1.PersistentVolumeClaim
	policies   []networkingv1.NetworkPolicy
	warnings   []corev1.Event
	nodes      []corev1.Node
	classes    []storagev1.StorageClass
	volumes    []corev1.PersistentVolume
	freezes    *registrationv1.ValidatingWebhookConfiguration

	// unread holds the error for each resource that could not be read. Its objects may exist all the same.
	unread map[string]error
}

// observe reads only Kubernetes' own kinds, so nothing waits for the server.
func (e *exam) observe(ctx context.Context) *scene {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s := &scene{commands: commands{connection: e.connection}, now: e.now, registration: e.registration, unread: map[string]error{}}
	for _, a := range allAPIs {
		if served := (api{GroupVersion: e.own.Of(a.GroupVersion)}); e.uses[a] == enabled && !slices.Contains(s.own, served) {
			s.own = append(s.own, served)
		}
	}
	e.locate(ctx, s)

	var group sync.WaitGroup
	var mu sync.Mutex
	read := func(resource string, into func() error) {
		group.Go(func() {
			if err := into(); err != nil && !apierrors.IsNotFound(err) {
				mu.Lock()
				defer mu.Unlock()
				s.unread[resource] = err
			}
		})
	}
	core, apps, namespace, service := e.Kube.CoreV1(), e.Kube.AppsV1(), s.namespace, serverName
	if e.registration != nil {
		service = e.registration.Spec.Service.Name
	}
	read("namespaces", get(ctx, core.Namespaces().Get, namespace, &s.home))
	read("services", get(ctx, core.Services(namespace).Get, service, &s.service))
	read("deployments", get(ctx, apps.Deployments(namespace).Get, serverName, &s.deployment))
	read("statefulsets", get(ctx, apps.StatefulSets(namespace).Get, serverName, &s.members))
	read("validatingwebhookconfigurations", get(ctx, e.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get, freezeHook.name(), &s.freezes))
	all, cached := metav1.ListOptions{}, metav1.ListOptions{ResourceVersion: "0"}
	read("pods", list(ctx, core.Pods(namespace).List, metav1.ListOptions{LabelSelector: podSelector}, func(l *corev1.PodList) { s.pods = l.Items }))
	read("events", list(ctx, core.Events(namespace).List, metav1.ListOptions{FieldSelector: "type=Warning"}, func(l *corev1.EventList) { s.warnings = l.Items }))
	read("persistentvolumeclaims", list(ctx, core.PersistentVolumeClaims(namespace).List, all, func(l *corev1.PersistentVolumeClaimList) { s.claims = l.Items }))
	read("networkpolicies", list(ctx, e.Kube.NetworkingV1().NetworkPolicies(namespace).List, all, func(l *networkingv1.NetworkPolicyList) { s.policies = l.Items }))
	read("storageclasses", list(ctx, e.Kube.StorageV1().StorageClasses().List, all, func(l *storagev1.StorageClassList) { s.classes = l.Items }))
	read("nodes", list(ctx, core.Nodes().List, cached, func(l *corev1.NodeList) { s.nodes = l.Items }))
	read("persistentvolumes", list(ctx, core.PersistentVolumes().List, cached, func(l *corev1.PersistentVolumeList) {
		s.volumes = slices.DeleteFunc(l.Items, func(v corev1.PersistentVolume) bool {
			return v.Spec.ClaimRef == nil || v.Spec.ClaimRef.Namespace != namespace
		})
	}))
	group.Wait()
	return s
}

// locate finds the server's namespace. One that has never started has no APIService to name it.
func (e *exam) locate(ctx context.Context, s *scene) {
	binding, err := e.Kube.RbacV1().ClusterRoleBindings().Get(ctx, serverName, metav1.GetOptions{})
	s.bound = err == nil
	switch {
	case e.registration != nil:
		s.namespace = e.registration.Spec.Service.Namespace
	case s.bound && len(binding.Subjects) > 0:
		s.namespace = binding.Subjects[0].Namespace
	}
	s.namespace = cmp.Or(s.namespace, e.namespaceFlag, defaultNamespace)
	if s.bound {
		s.release = binding.Annotations[releaseAnnotation]
	}
}

func get[T any](ctx context.Context, request func(context.Context, string, metav1.GetOptions) (*T, error), name string, into **T) func() error {
	return func() error {
		object, err := request(ctx, name, metav1.GetOptions{})
		if err == nil {
			*into = object
		}
		return err
	}
}

func list[L any](ctx context.Context, request func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, keep func(L)) func() error {
	return func() error {
		objects, err := request(ctx, options)
		if err == nil {
			keep(objects)
		}
		return err
	}
}

// saw reports whether all the resources were read, so that what the scene lacks of them does not exist.
func (s *scene) saw(resources ...string) bool {
	return !slices.ContainsFunc(resources, func(resource string) bool { return s.unread[resource] != nil })
}

// named returns nil if no object has the name.
func named[T any, P interface {
	*T
	GetName() string
}](objects []T, name string) P {
	for i := range objects {
		if P(&objects[i]).GetName() == name {
			return &objects[i]
		}
	}
	return nil
}

// lastWarning is the message of the newest Warning about an object that has one of the reasons.
func (s *scene) lastWarning(object metav1.Object, reasons ...string) (message string) {
	var newest time.Time
	for _, event := range s.warnings {
		at := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
		if event.InvolvedObject.UID == object.GetUID() && slices.Contains(reasons, event.Reason) && !at.Before(newest) {
			message, newest = event.Message, at
		}
	}
	return message
}

// workload is the name by which kubectl knows what runs the server.
func (s *scene) workload() string {
	if s.members != nil {
		return "statefulset/" + serverName
	}
	return "deployment/" + serverName
}

func (s *scene) subject(kind, name string) string {
	return fmt.Sprintf("%s %s/%s", kind, s.namespace, name)
}
