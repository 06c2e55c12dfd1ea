// Package store opens the etcd that holds the server's objects and ledger,
// starting an embedded one if need be. It guards the format of the data,
// and backs it up and restores it.
package store

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

const (
	// format is the newest layout of keys and values that this build can read.
	format = 1
	// restoring stands in for the format until a restore is whole.
	restoring = "restoring"

	connectTimeout = 20 * time.Second
	keepAlive      = 10 * time.Second
)

// Connect returns a client, once the store has answered and its data under
// prefix is known to be in a format that this build reads.
func Connect(ctx context.Context, to storagebackend.TransportConfig, prefix string) (*clientv3.Client, error) {
	client, err := newClient(to)
	if err == nil {
		if err = checkFormat(ctx, client, prefix); err == nil {
			return client, nil
		}
		_ = client.Close()
	}
	return nil, fmt.Errorf("open the store at %s: %w", strings.Join(to.ServerList, ","), err)
}

func newClient(to storagebackend.TransportConfig) (*clientv3.Client, error) {
	config := clientv3.Config{
		Endpoints:            to.ServerList,
		DialKeepAliveTime:    keepAlive,
		DialKeepAliveTimeout: keepAlive,
		// Callers report the errors that matter; the client would log every retry.
		Logger: zap.NewNop(),
	}
	if to.CertFile != "" || to.KeyFile != "" || to.TrustedCAFile != "" {
		var err error
		files := transport.TLSInfo{CertFile: to.CertFile, KeyFile: to.KeyFile, TrustedCAFile: to.TrustedCAFile}
		if config.TLS, err = files.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}

// root is the start of every key under a prefix, and of none under another.
func root(prefix string) string {
	return strings.TrimSuffix(path.Join("/", prefix), "/") + "/"
}

// FormatKey is the first key that a new store is given, and the last that a restore writes.
func FormatKey(prefix string) string {
	return root(prefix) + "format"
}

// checkFormat stamps a new store, and refuses one that a newer release wrote.
func checkFormat(ctx context.Context, kv clientv3.KV, prefix string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()

	// Reading first lets the server start on a store that is over its quota.
	key := FormatKey(prefix)
	stored, err := kv.Get(ctx, key)
	if err != nil {
		return fmt.Errorf("read %s: %w", key, err)
	}
	if len(stored.Kvs) == 0 {
		return stampFormat(ctx, kv, key)
	}
	return readable(key, string(stored.Kvs[0].Value))
}

func stampFormat(ctx context.Context, kv clientv3.KV, key string) error {
	result, err := kv.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0)).
		Then(clientv3.OpPut(key, strconv.Itoa(format))).
		Else(clientv3.OpGet(key)).
		Commit()
	if err != nil {
		return fmt.Errorf("write %s: %w", key, err)
	}
	if result.Succeeded {
		return nil
	}
	return readable(key, string(result.Responses[0].GetResponseRange().Kvs[0].Value))
}

func readable(key, value string) error {
	found, err := strconv.Atoi(value)
	switch {
	case value == restoring:
		return fmt.Errorf("a restore is running or was interrupted: if it has ended, delete the keys under %s/ and restore again", path.Dir(key))
	case err != nil || found < 1:
		return fmt.Errorf("%s holds %.40q, which is no format version: check --etcd-prefix", key, value)
	case found > format:
		return fmt.Errorf("its data has format version %d, and this release reads up to version %d: run a newer release", found, format)
	}
	return nil
}
