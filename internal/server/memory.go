package server

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// softMemoryLimit leaves the rest of a gibibyte to the program's text and the mapped database.
	softMemoryLimit = 512 << 20
	// A heap may gather garbageAllowance between two collections, or leastGCPercent of its size if that is more.
	garbageAllowance, leastGCPercent = 48 << 20, 35
)

// limitGarbage has a large heap collected long before it doubles, as Go would let it.
// The limit rises with the live heap, so a large installation does not collect without pause.
func limitGarbage(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/gogc:percent"}}
	metrics.Read(samples)
	usual, last := int64(samples[1].Value.Uint64()), int64(0)
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		live := int64(samples[0].Value.Uint64())
		if live == last {
			return
		}
		if last = live; os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(max(softMemoryLimit, live*3/2))
		}
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(int(min(usual, max(100*garbageAllowance/live, leastGCPercent))))
		}
	}, time.Second)
}
