package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// counters are kube-apiserver's own.
type counters struct {
	// requests are those for ConfigMaps, other than lists and watches of a whole kind.
	requests     float64
	webhookCalls float64
}

func (b *bench) counters() counters {
	text, err := b.client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(b.ctx)
	b.check(err)
	var c counters
	for line := range strings.Lines(string(text)) {
		series, number, _ := strings.Cut(strings.TrimSpace(line), "} ")
		value, _ := strconv.ParseFloat(number, 64) // Comments have none, and match no case.
		switch {
		case strings.HasPrefix(series, "apiserver_admission_webhook_request_total{"):
			c.webhookCalls += value
		case strings.HasPrefix(series, "apiserver_request_total{") && strings.Contains(series, `resource="configmaps"`) &&
			!strings.Contains(series, `verb="LIST"`) && !strings.Contains(series, `verb="WATCH"`):
			c.requests += value
		}
	}
	return c
}

func (c counters) since(before counters) counters {
	return counters{requests: c.requests - before.requests, webhookCalls: c.webhookCalls - before.webhookCalls}
}

// The lines of a process's status that tell its memory.
const (
	resident = "VmRSS:"
	peak     = "VmHWM:"
)

// memory reads the server's, in MiB.
func (b *bench) memory(line string) float64 {
	pid, err := os.ReadFile(filepath.Join(b.cluster.Dir(), "tenure.pid"))
	b.check(err)
	status, err := os.ReadFile(filepath.Join("/proc", string(bytes.TrimSpace(pid)), "status"))
	b.check(err)
	_, rest, _ := strings.Cut(string(status), line)
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	b.check(err)
	return kibibytes / 1024
}
