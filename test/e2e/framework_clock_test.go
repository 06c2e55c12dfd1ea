package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// steppedServer is built when a test first needs it.
var steppedServer = sync.OnceValues(func() (string, error) {
	return buildProgram(filepath.Join(cluster.Dir(), "build"), "./test/steppedserver", "steppedserver")
})

// clockSocket reaches the clock of the stepped server that was started last.
var clockSocket string

// StartSteppedServer is StartServer with a clock that starts at a given time,
// and runs on from there. The cluster keeps the real time.
func (f *fixture) StartSteppedServer(at time.Time, flags ...string) {
	f.t.Helper()
	binary, err := steppedServer()
	f.Must(err)
	// The test's own folder has too long a name for a socket.
	dir, err := os.MkdirTemp("", "clock")
	f.Must(err)
	f.admin.t.Cleanup(func() { _ = os.RemoveAll(dir) })

	serverHasFlags, clockSocket = true, filepath.Join(dir, "socket")
	flags = append(f.expandAll(flags), "--clock-start="+at.Format(time.RFC3339Nano), "--clock-socket="+clockSocket)
	f.Must(cluster.StartTenureFrom(f.Ctx(), binary, flags...))
	restMapper.Reset()
}

// SetClock sets the stepped server's clock, forward or back, and fires its
// timers. The next request sees the new time; the engine and the registration
// of webhooks follow shortly.
func (f *fixture) SetClock(now time.Time) {
	f.t.Helper()
	conn, err := net.Dial("unix", clockSocket)
	f.Must(err)
	defer func() { _ = conn.Close() }()
	f.Must(conn.SetDeadline(time.Now().Add(f.timeout)))
	_, err = fmt.Fprintln(conn, now.Format(time.RFC3339Nano))
	f.Must(err)
	_, err = fmt.Fscanf(conn, "ok\n")
	f.Must(err)
}
