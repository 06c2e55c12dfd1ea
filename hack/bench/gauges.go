package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// counters are kube-apiserver's own.
type counters struct {
	// requests are those for ConfigMaps, other than lists and watches of a whole kind.
	requests float64
	// all are those for any kind, other than watches.
	all          float64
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
		case !strings.HasPrefix(series, "apiserver_request_total{") || strings.Contains(series, `verb="WATCH"`):
		case strings.Contains(series, `resource="configmaps"`) && !strings.Contains(series, `verb="LIST"`):
			c.requests, c.all = c.requests+value, c.all+value
		default:
			c.all += value
		}
	}
	return c
}

func (c counters) since(before counters) counters {
	return counters{requests: c.requests - before.requests, all: c.all - before.all, webhookCalls: c.webhookCalls - before.webhookCalls}
}

// The lines of a process's status that tell its memory.
const (
	resident = "VmRSS:"
	peak     = "VmHWM:"
)

// process reads a file about the server's process.
func (b *bench) process(file string) string {
	pid, err := os.ReadFile(filepath.Join(b.cluster.Dir(), "tenure.pid"))
	b.check(err)
	text, err := os.ReadFile(filepath.Join("/proc", string(bytes.TrimSpace(pid)), file))
	b.check(err)
	return string(text)
}

// cpu is how much the server has used since its start.
func (b *bench) cpu() (used time.Duration) {
	// The 14th and 15th fields count its time in user and in kernel mode, in hundredths of a second.
	for i, field := range strings.Fields(b.process("stat")) {
		if ticks, _ := strconv.Atoi(field); i == 13 || i == 14 {
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

// memory reads the server's, in MiB.
func (b *bench) memory(line string) float64 {
	_, rest, _ := strings.Cut(b.process("status"), line)
	var kibibytes float64
	_, err := fmt.Sscan(rest, &kibibytes)
	b.check(err)
	return kibibytes / 1024
}
