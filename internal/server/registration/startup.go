package registration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

const (
	// startingCondition is the type for which Helm and Flux wait on an object of any kind.
	startingCondition = "Reconciling"
	removeCondition   = `{"status":{"conditions":[{"type":"` + startingCondition + `","$patch":"delete"}]}}`

	longestStartupPoll = 2 * time.Second
	startupTimeout     = 5 * time.Second
)

// Startup keeps a condition on the server's Service from the start of the
// process until its APIs answer through kube-apiserver, so that helm --wait
// returns only then. Readiness cannot say this: an APIService is not available
// before it has a ready endpoint.
type Startup struct {
	Cluster kubernetes.Interface
	Service types.NamespacedName
	// APIs returns those that are registered.
	APIs func() []API

	// marked is set after the first attempt to set the condition.
	marked atomic.Bool
}

// Run returns when the APIs have answered, or ctx has ended.
func (s *Startup) Run(ctx context.Context) {
	logger, began := klog.FromContext(ctx), metav1.Now()
	for delay := firstRetry; ctx.Err() == nil; delay = min(2*delay, longestStartupPoll) {
		// It is set in each round, since a replica that stops removes it.
		if err := s.mark(ctx, began); err != nil {
			logger.V(2).Info("Failed to mark the Service as starting", "err", err)
		}
		s.marked.Store(true)
		err := s.answer(ctx)
		if err == nil {
			if err = s.patch(ctx, []byte(removeCondition)); err == nil {
				logger.Info("The APIs answer through kube-apiserver")
				return
			}
		}
		logger.V(2).Info("Still starting", "cause", err)
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
	// The next server may be of a release that would never remove it.
	if err := s.patch(context.WithoutCancel(ctx), []byte(removeCondition)); err != nil {
		logger.Error(err, "Failed to remove the Service's condition", "type", startingCondition)
	}
}

// mark leaves another replica's condition as it is, or the replicas would overwrite each other's time in every round.
func (s *Startup) mark(ctx context.Context, since metav1.Time) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	service, err := s.Cluster.CoreV1().Services(s.Service.Namespace).Get(ctx, s.Service.Name, metav1.GetOptions{})
	if err == nil && meta.IsStatusConditionTrue(service.Status.Conditions, startingCondition) {
		return nil
	}
	condition, err := json.Marshal(metav1.Condition{
		Type: startingCondition, Status: metav1.ConditionTrue, LastTransitionTime: since,
		Reason: "APIsDoNotAnswer", Message: "Tenure's APIs do not answer through kube-apiserver yet",
	})
	if err != nil {
		return err
	}
	return s.patch(ctx, fmt.Appendf(nil, `{"status":{"conditions":[%s]}}`, condition))
}

func (s *Startup) patch(ctx context.Context, patch []byte) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	_, err := s.Cluster.CoreV1().Services(s.Service.Namespace).Patch(ctx, s.Service.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("patch the status of Service %s: %w", s.Service, err)
	}
	return nil
}

// answer checks what kubectl needs: the proxy, and the aggregated discovery, which lags behind it.
func (s *Startup) answer(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	apis := s.APIs()
	client := discovery.NewDiscoveryClient(s.Cluster.Discovery().RESTClient())
	for _, api := range apis {
		if err := client.RESTClient().Get().AbsPath("/apis", api.Group, api.Version).MaxRetries(0).Do(ctx).Error(); err != nil {
			return fmt.Errorf("get %s: %w", api.GroupVersion, err)
		}
	}
	_, discovered, _, err := client.GroupsAndMaybeResourcesWithContext(ctx)
	if err != nil {
		return fmt.Errorf("read discovery: %w", err)
	}
	for _, api := range apis {
		// A cluster without aggregated discovery gives no map.
		if discovered != nil && discovered[api.GroupVersion] == nil {
			return fmt.Errorf("%s is not in discovery yet", api.GroupVersion)
		}
	}
	return nil
}

// Name names the readiness check.
func (s *Startup) Name() string {
	return "service-marked"
}

// Check keeps the pod from being ready before the condition is there to wait for.
func (s *Startup) Check(*http.Request) error {
	if !s.marked.Load() {
		return errors.New("the Service is not marked as starting yet")
	}
	return nil
}
