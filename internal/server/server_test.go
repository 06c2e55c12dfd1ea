package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/internal/model/names"
)

func parse(t *testing.T, args ...string) *Options {
	t.Helper()
	o := NewOptions()
	flags := pflag.NewFlagSet("tenure", pflag.ContinueOnError)
	for _, set := range o.Flags().FlagSets {
		flags.AddFlagSet(set)
	}
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	if err := o.complete(); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestBadFlagIsNamed(t *testing.T) {
	if err := parse(t).validate(); err != nil {
		t.Fatalf("the defaults are refused: %v", err)
	}
	for _, arg := range []string{
		"--concurrency=0", "--service-port=65536", "--secure-port=0", "--stranded-protection-grace=0s", "--data-dir=",
		"--namespace=", "--service-name=a.b", "--tenant-default-service-account=a:b", "--global-default-service-account=a",
		"--max-window-participants=0", "--max-window-journal-bytes=-1", "--lease-duration=4s", "--lease-duration=5500ms",
		"--max-tenant-objects=0", "--max-tenant-bytes=1",
		"--member=a=127.0.0.1:2380", "--member-name=a",
		"--tls-cert-file=a", "--tls-ca-file=a", "--storage-media-type=application/vnd.kubernetes.protobuf",
	} {
		flag, _, _ := strings.Cut(arg, "=")
		if err := parse(t, arg).validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}

func TestKubeconfigIsTheDefaultForDelegation(t *testing.T) {
	r := parse(t, "--kubeconfig=a", "--authorization-kubeconfig=b").recommended
	if authn, authz := r.Authentication.RemoteKubeConfigFile, r.Authorization.RemoteKubeConfigFile; authn != "a" || authz != "b" {
		t.Errorf("got %q and %q, want a and b", authn, authz)
	}
}

func TestSwitchedOffAPIHasNoMarks(t *testing.T) {
	if families := parse(t, "--enable-replications=false", "--enable-permits=false").served().families(names.Own{}); len(families) != 0 {
		t.Errorf("got %v", families)
	}
}

func TestOnlyTheLoopbackTokenIsTheEngine(t *testing.T) {
	for _, c := range []struct {
		token, header string
		want          bool
	}{
		{"token", "Bearer token", true},
		{"token", "Bearer token2", false},
		{"token", "Bearer toke", false},
		{"token", "", false},
		{"", "Bearer ", false},
	} {
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		request.Header.Set("Authorization", c.header)
		got := !c.want
		record := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = caller.IsEngine(r.Context()) })
		withEngineCaller(record, c.token).ServeHTTP(httptest.NewRecorder(), request)
		if got != c.want {
			t.Errorf("token %q, header %q: engine is %t", c.token, c.header, got)
		}
	}
}
