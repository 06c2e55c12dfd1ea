package registry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/server/v3/embed"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/openapi"
	genericapiserver "k8s.io/apiserver/pkg/server"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/util/compatibility"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	generatedopenapi "github.com/tenure-k8s/tenure/pkg/generated/openapi"
	"github.com/tenure-k8s/tenure/pkg/registry"
)

const (
	tenants = "/apis/capsule.clastix.io/v1beta2/tenants"
	globals = "/apis/capsule.clastix.io/v1beta2/globaltenantresources"
)

func localsIn(namespace string) string {
	return "/apis/capsule.clastix.io/v1beta2/namespaces/" + namespace + "/tenantresources"
}

// etcdEndpoint is shared by all tests. Each stores under a prefix of its own.
var etcdEndpoint string

func TestMain(m *testing.M) {
	if err := withEtcd(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withEtcd(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "registry")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	socket := url.URL{Scheme: "unix", Path: filepath.Join(dir, "etcd.sock")}
	config := embed.NewConfig()
	config.Dir = filepath.Join(dir, "data")
	config.ListenClientUrls, config.ListenPeerUrls = []url.URL{socket}, nil
	config.TickMs, config.ElectionMs = 10, 100
	config.UnsafeNoFsync, config.LogLevel = true, "fatal"
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	etcdEndpoint = socket.String()
	m.Run()
	return nil
}

// server is the registry behind the generic API server, on real storage.
type server struct {
	t       *testing.T
	handler http.Handler
	records *registry.Records
	items   map[types.UID][]managed.ProcessedItem
}

func (s *server) Items(_ context.Context, parent types.UID) ([]managed.ProcessedItem, error) {
	return s.items[parent], nil
}

// newServer starts a replica. Those of one test share their storage.
func newServer(t *testing.T, accounts account.Defaults, options ...func(*registry.Dependencies)) *server {
	t.Helper()
	config := genericapiserver.NewConfig(registry.Codecs)
	config.ExternalAddress = "127.0.0.1:443"
	config.LoopbackClientConfig = &rest.Config{}
	config.EffectiveVersion = compatibility.DefaultBuildEffectiveVersion()
	config.Authentication.Authenticator = authenticator.RequestFunc(authenticate)
	config.Authorization.Authorizer = authorizerfactory.NewAlwaysAllowAuthorizer()
	namer := openapi.NewDefinitionNamer(registry.Scheme)
	config.OpenAPIConfig = genericapiserver.DefaultOpenAPIConfig(generatedopenapi.GetOpenAPIDefinitions, namer)
	config.OpenAPIV3Config = genericapiserver.DefaultOpenAPIV3Config(generatedopenapi.GetOpenAPIDefinitions, namer)
	registry.HideStrategicMerge(config.OpenAPIConfig, config.OpenAPIV3Config)
	registry.FitOpenAPIV2(config.OpenAPIConfig)

	etcd := genericoptions.NewEtcdOptions(storagebackend.NewDefaultConfig("/"+t.Name(), registry.StorageCodec))
	etcd.StorageConfig.Transport.ServerList = []string{etcdEndpoint}
	etcd.EnableWatchCache, etcd.SkipHealthEndpoints = false, true
	must(t, etcd.ApplyTo(config))

	api, err := config.Complete(nil).New("test", genericapiserver.NewEmptyDelegate())
	must(t, err)
	t.Cleanup(api.Destroy)
	s := &server{t: t, handler: api.Handler, items: map[types.UID][]managed.ProcessedItem{}}
	accounts.ServerNamespace = "tenure-system"
	dependencies := registry.Dependencies{
		RESTOptions: config.RESTOptionsGetter,
		Authorizer:  authorizer.AuthorizerFunc(authorize),
		Accounts:    accounts,
		Cluster:     newCluster(t),
		Items:       s,
		Clock:       clock.RealClock{},
	}
	for _, option := range options {
		option(&dependencies)
	}
	capsuleGroup, err := registry.CapsuleGroup(dependencies)
	must(t, err)
	permitGroup, err := registry.PermitGroup(dependencies)
	must(t, err)
	windowGroup, err := registry.WindowGroup(dependencies)
	must(t, err)
	s.records, err = registry.NewRecords(dependencies.RESTOptions)
	must(t, err)
	dependencies.Records = s.records
	recordGroup, err := registry.RecordGroup(dependencies)
	must(t, err)
	must(t, registry.Install(api, config, dependencies.Names, registry.MergeGroups(capsuleGroup, permitGroup, windowGroup, recordGroup)))
	api.PrepareRun()
	return s
}

func withSharedLocks(t *testing.T) func(*registry.Dependencies) {
	client := etcdClient(t)
	return func(d *registry.Dependencies) { d.Locks, d.LockPrefix = client, "/"+t.Name()+"/locks" }
}

func authenticate(r *http.Request) (*authenticator.Response, bool, error) {
	name, group, _ := strings.Cut(r.Header.Get("Test-User"), " in ")
	return &authenticator.Response{User: &user.DefaultInfo{Name: name, Groups: []string{group}}}, true, nil
}

// authorize lets "admin" impersonate anyone, and "may:<namespace>/<name>" that account.
// It lets "admin" bind any ClusterRole, and "binds:<role> <role>" those.
func authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	name := a.GetUser().GetName()
	if name == "unlucky" {
		return authorizer.DecisionNoOpinion, "", errors.New("the authorizer is down")
	}
	if a.GetVerb() == "impersonate" && a.GetResource() == "serviceaccounts" && a.GetAPIGroup() == "" &&
		(name == "admin" || name == "may:"+a.GetNamespace()+"/"+a.GetName()) {
		return authorizer.DecisionAllow, "", nil
	}
	roles, binds := strings.CutPrefix(name, "binds:")
	if a.GetVerb() == "bind" && a.GetResource() == "clusterroles" && a.GetAPIGroup() == "rbac.authorization.k8s.io" && a.GetNamespace() == "" &&
		(name == "admin" || binds && slices.Contains(strings.Fields(roles), a.GetName())) {
		return authorizer.DecisionAllow, "", nil
	}
	return authorizer.DecisionNoOpinion, "", nil
}

// newCluster serves a few namespaces and the discovery of one group.
func newCluster(t *testing.T) kubernetes.Interface {
	mux := http.NewServeMux()
	serve := func(path string, body any) {
		data, err := yaml.Marshal(body)
		must(t, err)
		data, err = yaml.YAMLToJSON(data)
		must(t, err)
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(data)
		})
	}
	for namespace, tenant := range map[string]string{"oak-dev": "oak", "tenure-system": "oak", "loose": "", "stray": "gone"} {
		serve("/api/v1/namespaces/"+namespace, corev1.Namespace{
			ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: map[string]string{v1beta2.TenantLabel: tenant}},
		})
	}
	serve("/api/v1/namespaces/closing", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "closing", DeletionTimestamp: new(metav1.Now())}})
	serve("/api/v1", metav1.APIResourceList{APIResources: []metav1.APIResource{{Kind: "ConfigMap", Namespaced: true}, {Kind: "Secret", Namespaced: true}}})
	mux.HandleFunc("/apis/flaky.example/v1", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
	cluster := httptest.NewServer(mux)
	t.Cleanup(cluster.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: cluster.URL, QPS: -1})
}

// call is a request. Its body is YAML; the verbs MERGE, STRATEGIC and APPLY are patches.
type call struct {
	verb, path, body string
	user             string // "admin" if empty
	accept           string
	json             string // sent as it is, in place of body
}

type response struct {
	t        *testing.T
	code     int
	body     string
	warnings string
}

func (s *server) do(c call) response {
	s.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(c.body))
	must(s.t, err)
	method, contentType := c.verb, "application/json"
	switch c.verb {
	case "MERGE":
		method, contentType = http.MethodPatch, string(types.MergePatchType)
	case "STRATEGIC":
		method, contentType = http.MethodPatch, string(types.StrategicMergePatchType)
	case "APPLY":
		method, contentType = http.MethodPatch, string(types.ApplyPatchType)
		c.path += "?fieldManager=test&fieldValidation=Strict&force=true"
	}
	var reader io.Reader
	if c.body != "" {
		reader = bytes.NewReader(body)
	} else if c.json != "" {
		reader = strings.NewReader(c.json)
	}
	ctx := s.t.Context()
	switch c.user {
	case "":
		c.user = "admin"
	case "engine":
		ctx = caller.WithEngine(ctx)
	}
	request := httptest.NewRequestWithContext(ctx, method, c.path, reader)
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Accept", c.accept)
	request.Header.Set("Test-User", c.user)
	recorder := httptest.NewRecorder()
	s.handler.ServeHTTP(recorder, request)
	return response{s.t, recorder.Code, recorder.Body.String(), strings.Join(recorder.Header().Values("Warning"), "\n")}
}

// want checks the status code, and that the body holds each fragment.
func (r response) want(code int, fragments ...string) response {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("got status %d, want %d: %s", r.code, code, r.body)
	}
	for _, fragment := range fragments {
		if !strings.Contains(r.body, fragment) {
			r.t.Errorf("the response lacks %s: %.2000s", fragment, r.body)
		}
	}
	return r
}

func decode[T any](r response) *T {
	r.t.Helper()
	var out T
	must(r.t, yaml.Unmarshal([]byte(r.body), &out))
	return &out
}

func manifest(kind, name, rest string) string {
	return fmt.Sprintf("apiVersion: capsule.clastix.io/v1beta2\nkind: %s\nmetadata: {name: %s}\n%s", kind, name, rest)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
