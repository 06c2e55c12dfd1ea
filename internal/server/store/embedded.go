package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

const (
	// DefaultQuota is etcd's own default, 2 GiB.
	DefaultQuota = 2 << 30

	// The entries of the data directory.
	liveDir      = "etcd"
	stagingDir   = "etcd.new"
	endpointFile = "endpoint"

	socketName = "etcd.sock"
	// maxSocketPath is below the limit of both Linux (107) and macOS (103).
	maxSocketPath = 100
)

var (
	errInUse  = errors.New("another server is using it")
	errShared = errors.New("it is a copy of a store that three members share: go back to three replicas, or restore a backup here with --replace")
)

// Embedded is an etcd in this process. It serves clients only on a unix socket, in a
// directory that no other user can enter.
type Embedded struct {
	dir       string
	quota     int64
	lock      *fileutil.LockedFile
	socketDir string
	etcd      *embed.Etcd
	logLevel  zap.AtomicLevel
	// group is nil unless the store is shared with other servers.
	group *group

	janitor     sync.WaitGroup
	stopJanitor context.CancelFunc
}

// StartEmbedded starts etcd with its data under dir and returns when it serves.
func StartEmbedded(ctx context.Context, dir string) (*Embedded, error) {
	return StartEmbeddedWithQuota(ctx, dir, DefaultQuota)
}

// StartEmbeddedWithQuota is StartEmbedded with a limit on the database's size in bytes.
func StartEmbeddedWithQuota(ctx context.Context, dir string, quota int64) (*Embedded, error) {
	e, err := claim(dir, quota)
	if errors.Is(err, errInUse) {
		err = fmt.Errorf("%w; to run several replicas, give them --etcd-servers, or each a directory and --member", err)
	}
	if err == nil {
		if err = e.start(ctx); err == nil {
			return e, nil
		}
		e.Close()
	}
	return nil, fmt.Errorf("start the embedded store in %s (--data-dir): %w", dir, err)
}

// claim takes the data directory for this process, and starts nothing.
func claim(dir string, quota int64) (_ *Embedded, err error) {
	e := &Embedded{quota: quota, logLevel: zap.NewAtomicLevel()}
	if e.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if e.lock, err = lock(e.dir); err != nil {
		return nil, err
	}
	if e.socketDir, err = makeSocketDir(e.dir); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func (e *Embedded) path(name string) string {
	return filepath.Join(e.dir, name)
}

func (e *Embedded) start(ctx context.Context) error {
	if !Exists(e.dir) {
		if err := e.create(ctx); err != nil {
			return err
		}
	}
	if held, err := readOrigin(e.path(liveDir)); err != nil {
		return err
	} else if held.Shared {
		return errShared
	}
	if err := e.run(ctx, liveDir); err != nil {
		return err
	}
	// A backup needs to find the socket, which may be in a temporary directory.
	return os.WriteFile(e.path(endpointFile), []byte(e.Endpoint()), 0o600)
}

func (e *Embedded) create(ctx context.Context) error {
	if err := e.stage(ctx, firstRevision(time.Now(), 0)); err != nil {
		return err
	}
	return e.promote()
}

// run starts etcd on a subdirectory, and waits until it serves.
func (e *Embedded) run(ctx context.Context, name string, changes ...func(*embed.Config)) error {
	if err := e.launch(name, changes...); err != nil {
		return err
	}
	return e.await(ctx)
}

func (e *Embedded) launch(name string, changes ...func(*embed.Config)) (err error) {
	config := etcdConfig(e.path(name), socketURL(e.socketDir))
	config.QuotaBackendBytes = e.quota
	for _, change := range changes {
		change(config)
	}
	e.logLevel.SetLevel(zap.ErrorLevel)
	log := zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.Lock(os.Stderr), e.logLevel)
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(log).Named("etcd"))
	e.etcd, err = embed.StartEtcd(config)
	return err
}

func (e *Embedded) await(ctx context.Context) error {
	select {
	case <-e.etcd.Server.ReadyNotify():
		return nil
	case <-e.Stopped():
		return errors.New("etcd stopped before it was ready")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Endpoint is the URL for clients.
func (e *Embedded) Endpoint() string {
	return socketURL(e.socketDir).String()
}

// Stopped is closed when etcd has stopped, for whatever reason.
func (e *Embedded) Stopped() <-chan struct{} {
	return e.etcd.Server.StopNotify()
}

func (e *Embedded) stop() {
	if e.etcd != nil {
		// etcd reports the closing of its own listeners as errors.
		e.logLevel.SetLevel(zap.PanicLevel)
		select {
		case <-e.etcd.Server.ReadyNotify():
		default:
			// Close would first wait for it to be ready, which it never is without a majority.
			e.etcd.Server.HardStop()
		}
		e.etcd.Close()
		e.etcd = nil
	}
}

// Close stops etcd and frees the data directory. Close its clients first.
func (e *Embedded) Close() {
	if e.stopJanitor != nil {
		e.stopJanitor()
		e.janitor.Wait()
	}
	if e.group != nil {
		e.group.close()
	}
	e.stop()
	var errs []error
	if e.socketDir != "" {
		errs = append(errs, os.RemoveAll(e.socketDir))
	}
	if e.lock != nil {
		errs = append(errs, e.lock.Close())
	}
	if err := errors.Join(errs...); err != nil {
		klog.ErrorS(err, "Failed to clean up after the embedded store")
	}
}

// lock keeps a second server out, which would take over the first one's socket
// and then wait for its database without a word.
func lock(dir string) (*fileutil.LockedFile, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, errInUse
	}
	return file, err
}

// makeSocketDir makes a private directory for the socket: in the data directory
// if its path allows, else a temporary one.
func makeSocketDir(dataDir string) (string, error) {
	if dir := filepath.Join(dataDir, "socket"); canHoldSocket(dir) {
		// A crash leaves the last one behind, and a volume may have widened its mode.
		if err := os.RemoveAll(dir); err != nil {
			return "", err
		}
		return dir, os.Mkdir(dir, 0o700)
	}
	parent := os.TempDir()
	if !canHoldSocket(filepath.Join(parent, "tenure-4294967295")) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "tenure-")
}

// canHoldSocket also refuses a path that a URL would escape, since etcd and its
// client do not agree on how to read one.
func canHoldSocket(dir string) bool {
	socket := socketURL(dir)
	return filepath.IsAbs(dir) && len(socket.Path) <= maxSocketPath && socket.EscapedPath() == socket.Path
}

func socketURL(dir string) *url.URL {
	return &url.URL{Scheme: "unix", Path: filepath.Join(dir, socketName)}
}

// etcdConfig suits a sole member.
func etcdConfig(dir string, socket *url.URL) *embed.Config {
	config := embed.NewConfig()
	config.Dir = dir
	// This gives each new store IDs of its own, so that the members of an earlier one cannot talk to it.
	config.InitialClusterToken = rand.Text()
	config.ListenClientUrls = []url.URL{*socket}
	config.AdvertiseClientUrls = []url.URL{*socket}
	config.ListenPeerUrls = nil
	config.EnableGRPCGateway = false
	// A sole member has nobody to hear from, so a short election only makes it start sooner. Shorter ticks would cost an idle server CPU.
	config.TickMs, config.ElectionMs = 40, 200
	// Nor has it anybody to catch up, and a log of ledger transactions takes
	// hundreds of megabytes, in memory and when it is replayed at a start.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 500, 1
	// The API server's watch cache counts on this interval.
	config.WatchProgressNotifyInterval = 5 * time.Second
	return config
}
