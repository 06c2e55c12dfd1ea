package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func put(t *testing.T, client *clientv3.Client, key, value string, options ...clientv3.OpOption) (revision int64) {
	t.Helper()
	result, err := client.Put(t.Context(), key, value, options...)
	must(t, err)
	return result.Header.Revision
}

func contents(t *testing.T, client *clientv3.Client) map[string]string {
	t.Helper()
	all, err := client.Get(t.Context(), "", clientv3.WithPrefix())
	must(t, err)
	found := map[string]string{}
	for _, kv := range all.Kvs {
		found[string(kv.Key)] = string(kv.Value)
	}
	return found
}

func mustRelist(t *testing.T, client *clientv3.Client, from int64) {
	t.Helper()
	select {
	case answer := <-client.Watch(t.Context(), "/tenure/", clientv3.WithPrefix(), clientv3.WithRev(from)):
		if !errors.Is(answer.Err(), rpctypes.ErrCompacted) {
			t.Errorf("a watch from revision %d of the former store got %v", from, answer.Err())
		}
	case <-time.After(time.Minute):
		t.Errorf("a watch from revision %d of the former store hangs", from)
	}
}

func sampleArchive(keys int) *Archive {
	a := &Archive{Summary: Summary{Kind: archiveKind, Format: format, Prefix: "/tenure", Keys: keys}}
	for i := range keys {
		a.records = append(a.records, record{Key: fmt.Sprint("/tenure/key/", i), Value: fmt.Append(nil, "\xff\x00", i)})
	}
	return a
}

func TestRestoreBringsBackTheLastingKeysAndKeepsTheFormerStore(t *testing.T) {
	ctx, dir, file := t.Context(), filepath.Join(t.TempDir(), strings.Repeat("d", 100)), filepath.Join(t.TempDir(), "backup")
	_, err := sampleArchive(2*backupPageSize).RestoreEmbedded(ctx, dir, RestoreOptions{})
	must(t, err)
	var archive *Archive
	var want map[string]string
	var latest int64
	withStore(t, dir, func(_ *Embedded, client *clientv3.Client) {
		put(t, client, "/tenure/large/1", strings.Repeat("a", 1<<20))
		put(t, client, "/tenure/large/2", strings.Repeat("b", 1<<20))
		want = contents(t, client)
		lease, err := client.Grant(ctx, 600)
		must(t, err)
		put(t, client, "/tenure/engine/election/1", "", clientv3.WithLease(lease.ID))
		put(t, client, "/tenure-other/key", "")

		archive, err = BackupEmbedded(ctx, dir, "/tenure")
		must(t, err)
		latest = put(t, client, "/tenure/later", "")
		_, err = archive.RestoreEmbedded(ctx, dir, RestoreOptions{Replace: true})
		refused(t, err, "a server is using it")
		_, err = BackupEmbedded(ctx, dir, "/mistyped")
		refused(t, err, "check --etcd-prefix")
	})
	must(t, archive.WriteFile(file))
	info, err := os.Stat(file)
	must(t, err)
	if info.Mode() != 0o600 || len(want) != 2*backupPageSize+3 {
		t.Errorf("the backup has mode %v, and the store %d keys", info.Mode(), len(want))
	}
	data, err := os.ReadFile(file)
	must(t, err)
	archive, err = ReadArchive(bytes.NewReader(data))
	must(t, err)

	_, err = archive.RestoreEmbedded(ctx, dir, RestoreOptions{})
	refused(t, err, "pass --replace")
	former, err := archive.RestoreEmbedded(ctx, dir, RestoreOptions{Replace: true})
	must(t, err)
	withStore(t, dir, func(_ *Embedded, client *clientv3.Client) {
		if !cmp.Equal(contents(t, client), want) {
			t.Error("the restored keys differ from the lasting keys at the backup")
		}
		mustRelist(t, client, latest+1)
	})

	elsewhere := t.TempDir()
	must(t, os.Rename(former, filepath.Join(elsewhere, liveDir)))
	stopped, err := BackupEmbedded(ctx, elsewhere, "/tenure")
	must(t, err)
	if stopped.Keys != archive.Keys+1 {
		t.Errorf("the former store has %d keys, want %d", stopped.Keys, archive.Keys+1)
	}
}

func TestBackupIgnoresWritesAfterItsStart(t *testing.T) {
	withStore(t, t.TempDir(), func(_ *Embedded, client *clientv3.Client) {
		put(t, client, "/tenure/a", "before")
		archive := sampleArchive(0)
		must(t, archive.readFormat(t.Context(), client))
		put(t, client, "/tenure/a", "after")
		must(t, archive.readKeys(t.Context(), client))
		if diff := cmp.Diff([]record{{Key: "/tenure/a", Value: []byte("before")}}, archive.records); diff != "" {
			t.Error(diff)
		}
	})
}

func TestWipedStoreStartsAboveTheFormerOne(t *testing.T) {
	var latest int64
	withStore(t, t.TempDir(), func(_ *Embedded, client *clientv3.Client) { latest = put(t, client, "/tenure/a", "") })
	withStore(t, t.TempDir(), func(_ *Embedded, client *clientv3.Client) { mustRelist(t, client, latest+1) })
	if got := firstRevision(time.Unix(0, 0), latest); got <= latest {
		t.Errorf("with a clock that is behind, revision %d follows %d", got, latest)
	}
}

func TestRestoreToAnExternalEtcd(t *testing.T) {
	withStore(t, t.TempDir(), func(e *Embedded, client *clientv3.Client) {
		ctx, to, archive := t.Context(), transportOf(e), sampleArchive(3)
		refused(t, archive.Restore(ctx, to, RestoreOptions{}), "holds keys under /tenure/ already")
		_, err := client.Delete(ctx, "/tenure/format")
		must(t, err)
		archive.Revision = put(t, client, "/tenure-other/key", "") + 1000
		refused(t, archive.Restore(ctx, to, RestoreOptions{}), "--allow-lower-revision")
		must(t, archive.Restore(ctx, to, RestoreOptions{AllowLowerRevision: true}))
		if got := contents(t, client); len(got) != 5 || got["/tenure/format"] != "1" || got["/tenure/key/2"] != "\xff\x002" {
			t.Errorf("etcd holds %q", got)
		}

		archive = sampleArchive(0)
		archive.Prefix, archive.records = "/half", []record{{Key: "/half/too-large", Value: make([]byte, 4<<20)}}
		refused(t, archive.Restore(ctx, to, RestoreOptions{}), "larger than max")
		_, err = Connect(ctx, to, "/half")
		refused(t, err, "was interrupted")
	})
}

func TestUnusableBackupIsRefused(t *testing.T) {
	encode := func(change func(*Archive)) []byte {
		archive, file := sampleArchive(50), &bytes.Buffer{}
		change(archive)
		must(t, archive.Write(file))
		return file.Bytes()
	}
	read := func(data []byte) error {
		_, err := ReadArchive(bytes.NewReader(data))
		return err
	}
	whole := encode(func(*Archive) {})
	must(t, read(whole))
	for length := range whole {
		refused(t, read(whole[:length]), "damaged")
	}
	whole[len(whole)-6] ^= 1
	refused(t, read(whole), "checksum")
	refused(t, read(encode(func(a *Archive) { a.Format++ })), "format version 2")
	refused(t, read(encode(func(a *Archive) { a.Keys++ })), "50 of 51 keys")
	refused(t, read(encode(func(a *Archive) { a.records[0].Key = "/registry/a" })), "does not belong")
}
