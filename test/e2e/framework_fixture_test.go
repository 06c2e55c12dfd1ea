package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// waitTimeout is generous, since only a failing test waits it out.
const waitTimeout = 60 * time.Second

// fixture is one test's view of the cluster, as the administrator unless it
// came from As. A method fails the test unless its name starts with Try.
//
// In manifests, patches, refs and kubectl's arguments, ${id} stands for ID.
type fixture struct {
	t *testing.T
	// ID is unique to the test, and fit to be a name or the start of one.
	ID string

	Config  *rest.Config
	Client  kubernetes.Interface
	Dynamic dynamic.Interface

	// admin is the fixture that As and With started from. It does the cleanup.
	admin    *fixture
	timeout  time.Duration
	warnings *warningLog
	stdin    string
	// exclusive is true for a test that runs alone.
	exclusive bool
}

// parallel starts a test that runs beside others. It must touch only its own
// objects: give each GlobalTenantResource `tenantSelector: {matchLabels: {test: "${id}"}}`,
// or with no Tenants the same namespaceSelector.
func parallel(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t)
}

// alone starts a top-level test that has the cluster to itself. It may stop or
// reconfigure the server, which is put back when the test ends.
func alone(t *testing.T) *fixture {
	f := newFixture(t)
	f.exclusive = true
	t.Cleanup(f.restoreServer)
	return f
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, ID: "t" + rand.String(7), timeout: waitTimeout}
	f.admin = f
	f.Must(noteSources())
	config, err := cluster.Config()
	f.Must(err)
	f.connect(config)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("${id} was %s; the server's last lines about it:\n%s", f.ID, f.ownLogLines())
		}
	})
	return f
}

func (f *fixture) connect(config *rest.Config) {
	f.t.Helper()
	f.warnings = &warningLog{}
	config.WarningHandlerWithContext = f.warnings
	var err error
	f.Config = config
	f.Client, err = kubernetes.NewForConfig(config)
	f.Must(err)
	f.Dynamic, err = dynamic.NewForConfig(config)
	f.Must(err)
}

// As returns the same fixture, with kubectl and every client impersonating a user.
func (f *fixture) As(user string, groups ...string) *fixture {
	f.t.Helper()
	config := rest.CopyConfig(f.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: f.Expand(user), Groups: groups}
	other := *f
	other.connect(config)
	return &other
}

// With returns the same fixture for a subtest.
func (f *fixture) With(t *testing.T) *fixture {
	other := *f
	other.t = t
	return &other
}

// Within returns the same fixture with another limit on each wait.
func (f *fixture) Within(timeout time.Duration) *fixture {
	other := *f
	other.timeout = timeout
	return &other
}

// Ctx is a context for requests. Unlike the test's own, it lasts through cleanup.
func (f *fixture) Ctx() context.Context { return context.WithoutCancel(f.t.Context()) }

// Name is ${id}-suffix, or ${id} for an empty suffix.
func (f *fixture) Name(suffix string) string { return strings.TrimSuffix(f.ID+"-"+suffix, "-") }

// Expand replaces ${id}.
func (f *fixture) Expand(text string) string { return strings.ReplaceAll(text, "${id}", f.ID) }

// Must ends the test on an error.
func (f *fixture) Must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Equal reports a difference, and lets the test go on.
func (f *fixture) Equal(what string, got, want any, options ...cmp.Option) {
	f.t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		f.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Contains reports each part that text lacks, and lets the test go on.
func (f *fixture) Contains(text string, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, f.Expand(part)) {
			f.t.Errorf("%q is missing from:\n%s", f.Expand(part), text)
		}
	}
}

// Refused requires an error of one class, such as apierrors.IsForbidden, that has every part.
func (f *fixture) Refused(err error, is func(error) bool, parts ...string) {
	f.t.Helper()
	if err == nil || !is(err) {
		f.t.Fatalf("want a refusal that mentions %q, got: %v", parts, err)
	}
	f.Contains(err.Error(), parts...)
}

// Eventually polls until check returns nil, or fails with its last error.
func (f *fixture) Eventually(check func() error) {
	f.t.Helper()
	if err := poll(f.timeout, check); err != nil {
		f.t.Fatalf("after %s: %v", f.timeout, err)
	}
}

// Consistently requires check to return nil throughout a period. Where a pass
// is what might break it, Resync and one check are quicker and surer.
func (f *fixture) Consistently(period time.Duration, check func() error) {
	f.t.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		f.Must(check())
	}
}

// poll slows down as it goes, so that long waits cost the servers little.
func poll(timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for delay := 20 * time.Millisecond; ; delay = min(delay*3/2, 400*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(delay)
	}
}

// differs is a check for Eventually: nil if got equals want.
func differs(what string, got, want any, options ...cmp.Option) error {
	if diff := cmp.Diff(want, got, options...); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

// Warnings lists the warnings that this fixture's clients have been sent.
func (f *fixture) Warnings() []string {
	f.warnings.mu.Lock()
	defer f.warnings.mu.Unlock()
	return slices.Clone(f.warnings.texts)
}

type warningLog struct {
	mu    sync.Mutex
	texts []string
}

func (w *warningLog) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.texts = append(w.texts, text)
}
