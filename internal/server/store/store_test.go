package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func transportOf(e *Embedded) storagebackend.TransportConfig {
	return storagebackend.TransportConfig{ServerList: []string{e.Endpoint()}}
}

// withStore runs use against an embedded store in dir, and stops the store.
func withStore(t *testing.T, dir string, use func(*Embedded, *clientv3.Client)) {
	t.Helper()
	embedded, err := StartEmbedded(t.Context(), dir)
	must(t, err)
	defer embedded.Close()
	client, err := Connect(t.Context(), transportOf(embedded), "/tenure")
	must(t, err)
	defer func() { must(t, client.Close()) }()
	use(embedded, client)
}

func TestDataSurvives(t *testing.T) {
	for name, dir := range map[string]string{"short": "d", "too long for a socket": strings.Repeat("d", 150), "odd": "a b%20?#"} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), dir)
			var socketDir string
			withStore(t, dir, func(e *Embedded, client *clientv3.Client) {
				_, err := client.Put(t.Context(), "key", "value")
				must(t, err)
				socketDir = e.socketDir
				info, err := os.Stat(socketDir)
				must(t, err)
				if info.Mode().Perm() != 0o700 {
					t.Errorf("the socket's directory has mode %v", info.Mode())
				}
			})
			if _, err := os.Stat(socketDir); !os.IsNotExist(err) {
				t.Errorf("the socket's directory was left behind: %v", err)
			}
			withStore(t, dir, func(_ *Embedded, client *clientv3.Client) {
				got, err := client.Get(t.Context(), "key")
				must(t, err)
				if len(got.Kvs) != 1 {
					t.Error("the key was lost")
				}
			})
		})
	}
}

func TestSecondServerIsRefused(t *testing.T) {
	dir := t.TempDir()
	withStore(t, dir, func(e *Embedded, _ *clientv3.Client) {
		if _, err := StartEmbedded(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "another server") {
			t.Errorf("got %v", err)
		}
		_, err := os.Stat(filepath.Join(e.socketDir, socketName))
		must(t, err)
	})
}

func TestUnreadableFormatIsRefused(t *testing.T) {
	withStore(t, t.TempDir(), func(e *Embedded, client *clientv3.Client) {
		for value, want := range map[string]string{"2": "format version 2", "v1": `"v1", which is no format version`} {
			_, err := client.Put(t.Context(), "/tenure/format", value)
			must(t, err)
			if _, err := Connect(t.Context(), transportOf(e), "/tenure"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("format %s: got %v, want %s", value, err, want)
			}
		}
	})
}
