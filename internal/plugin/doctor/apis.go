package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/plugin/cli"
	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// probeTimeout keeps a server that hangs from holding up the other checks.
const probeTimeout = 10 * time.Second

// restoredByServer is the fix for whatever the server registers.
const restoredByServer = "A running server restores it. Start the server, or read its log for the reason why it cannot."

type api struct {
	schema.GroupVersion
	// feature ends the name of its --enable- flag.
	feature string
}

var (
	reviews      = api{GroupVersion: schema.GroupVersion{Group: "admission.tenure.dev", Version: "v1"}}
	replications = api{capsule.SchemeGroupVersion, "replications"}
	permits      = api{addons.SchemeGroupVersion, "permits"}
	records      = api{tenure.SchemeGroupVersion, "permits"}
	windows      = api{v1alpha1.SchemeGroupVersion, "windows"}

	allAPIs = []api{reviews, replications, permits, records, windows}
)

func (a api) name() string { return a.Version + "." + a.Group }

// use says whether Tenure is meant to serve an API.
type use int

const (
	undecided use = iota
	enabled
	disabled
	// displaced is an API that is switched on, and whose name something else holds.
	displaced
)

// exam is one run of the checks. Later ones build on what earlier ones found.
type exam struct {
	*cli.Cluster
	report
	connection    cli.Connection
	namespaceFlag string
	now           time.Time
	uses          map[api]use
	// own says which APIs are served as tenure.dev/v1.
	own names.Own
	// clashes are those that the server last found.
	clashes names.Clashes
	// silent holds the APIs that did not answer.
	silent []api
	// registration is the APIService of the reviews, which every server has. It is nil if it could not be read.
	registration *apiregistrationv1.APIService
	// serverUsername is empty unless the protection policy gave it away.
	serverUsername string
}

// served gives an API the name that it has in this cluster.
func (e *exam) served(a api) api { return api{e.own.Of(a.GroupVersion), a.feature} }

// subject tells apart the APIs that share our name.
func (e *exam) subject(a api) string {
	if served := e.served(a); served != a {
		return served.name() + " (" + a.feature + ")"
	}
	return a.name()
}

// keepsTenancy reports whether Tenants are Tenure's, and not Capsule's.
func (e *exam) keepsTenancy() bool { return e.uses[replications] == enabled && !e.own.BesideCapsule() }

func (e *exam) run(ctx context.Context) {
	e.checkAll(ctx)
	// This comes last, so that it stays on the screen.
	if e.uses[reviews] == disabled || slices.Contains(e.silent, reviews) {
		e.section = "Why the server does not answer"
		e.checkOutage(ctx)
	}
}

func (e *exam) checkAll(ctx context.Context) {
	e.readNames(ctx)
	// Side by side, the probes of a server that hangs cost one timeout.
	answers := make([]error, len(allAPIs))
	var probes sync.WaitGroup
	for i, a := range allAPIs {
		probes.Go(func() { answers[i] = e.probe(ctx, "/apis/"+e.served(a).String()) })
	}
	probes.Wait()
	e.section = "APIServices"
	for i, a := range allAPIs {
		if e.checkAPI(ctx, a, answers[i]); e.uses[reviews] == disabled || e.uses[reviews] == displaced {
			return
		}
	}
	e.section = "Certificates"
	e.checkCertificates(ctx)
	e.section = "Webhooks"
	e.checkWebhooks(ctx)
	e.section = "Protection"
	e.checkProtection(ctx)
	e.section = "Executors"
	e.checkExecutors(ctx)
	e.section = "Replications"
	e.checkReplications(ctx)
	e.section = "Change windows"
	e.checkWindows(ctx)
	e.section = "Journals"
	e.checkJournals(ctx)
	e.section = "Notifications"
	e.checkReceivers(ctx)
	e.section = "Store"
	e.checkStored(ctx)
}

func (e *exam) probe(ctx context.Context, path string) error {
	return e.Kube.Discovery().RESTClient().Get().AbsPath(path).Timeout(probeTimeout).MaxRetries(0).Do(ctx).Error()
}

func (e *exam) apiService(ctx context.Context, a api) (*apiregistrationv1.APIService, error) {
	object, err := e.Dynamic.Resource(apiregistrationv1.SchemeGroupVersion.WithResource("apiservices")).Get(ctx, e.served(a).name(), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	service := &apiregistrationv1.APIService{}
	return service, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, service)
}

// checkAPI takes the answer to a request, since an APIService with a wrong certificate calls itself available.
func (e *exam) checkAPI(ctx context.Context, a api, answer error) {
	if e.checkClash(a) {
		return
	}
	service, err := e.apiService(ctx, a)
	if err == nil && e.foreign(service) {
		e.uses[a] = disabled
		if a == reviews {
			e.add(fault, e.subject(a), "points at no Service", restoredByServer)
		} else {
			e.add(off, e.subject(a), "served by CRDs or another server, not by Tenure", "")
		}
		return
	}
	if err == nil {
		e.uses[a] = enabled
		if a == reviews {
			e.registration = service
		}
	}
	switch {
	case apierrors.IsNotFound(err) || err != nil && apierrors.IsNotFound(answer):
		e.absent(a)
	case apierrors.IsForbidden(answer):
		e.unchecked(e.subject(a), "read its discovery document", answer)
	case answer != nil:
		e.unanswered(a, service, answer)
	case err != nil:
		e.unchecked(e.subject(a), "get its APIService", err)
	default:
		e.add(ok, e.subject(a), "answers", "")
	}
}

func (e *exam) foreign(service *apiregistrationv1.APIService) bool {
	if service.Spec.Service == nil || e.registration == nil {
		return service.Spec.Service == nil
	}
	theirs, ours := service.Spec.Service, e.registration.Spec.Service
	return theirs.Namespace != ours.Namespace || theirs.Name != ours.Name
}

func (e *exam) absent(a api) {
	e.uses[a] = disabled
	if a == reviews {
		e.add(fault, e.subject(a), "missing: Tenure is not installed, or has never started",
			"Install it, as docs/install.md describes, or mend any fault below.")
	} else {
		e.add(off, e.subject(a), a.feature+" are switched off", "")
	}
}

func (e *exam) unanswered(a api, service *apiregistrationv1.APIService, cause error) {
	e.silent = append(e.silent, a)
	switch {
	case a == reviews:
		message, where := cause.Error(), "its Service"
		if service != nil {
			where = fmt.Sprintf("Service %s/%s", service.Spec.Service.Namespace, service.Spec.Service.Name)
			for _, condition := range service.Status.Conditions {
				if condition.Type == apiregistrationv1.Available && condition.Status == apiregistrationv1.ConditionFalse {
					message = condition.Message
				}
			}
		}
		e.add(fault, e.subject(a), "does not answer: "+message,
			fmt.Sprintf("Start the server, and check that %s reaches it, as the last section says. Until then no namespace finishes deleting.", where))
	case e.silent[0] == reviews:
		e.add(fault, e.subject(a), "does not answer", "As for "+reviews.name()+".")
	default:
		// The server is up, so it was started without this API.
		e.uses[a] = disabled
		e.add(fault, e.subject(a), "registered, but the server does not serve it, so no namespace finishes deleting",
			fmt.Sprintf("Start the server with --enable-%s, or run: kubectl delete apiservice %s", a.feature, e.served(a).name()))
	}
}

// applies reports whether an API's checks are to be made, and records it if that cannot be told.
func (e *exam) applies(a api, subject string) bool {
	if e.uses[a] == undecided {
		e.add(unknown, subject, "cannot tell whether Tenure serves "+a.feature, "Run this as someone who may get APIServices.")
	}
	return e.uses[a] == enabled
}
