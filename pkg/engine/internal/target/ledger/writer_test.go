package ledger

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhenABatchIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		changes int
		flush   func(*Ledger, context.Context) error
		atOnce  bool
	}{
		"nobody waits":                 {changes: maxOperations},
		"a second batch has begun":     {changes: maxOperations + 1, atOnce: true},
		"somebody waits":               {changes: 1, flush: (*Ledger).Flush, atOnce: true},
		"a few wait for company":       {changes: worthSharing - 1, flush: (*Ledger).FlushTogether},
		"enough of them have gathered": {changes: worthSharing, flush: (*Ledger).FlushTogether, atOnce: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := New()
				l.writer = newWriter(Store{}, Fence{})
				for i := range c.changes {
					l.Put(held("p", fmt.Sprint(i)))
				}
				if c.flush != nil {
					go func() {
						equal(t, "the flush fails, as nothing is committed", c.flush(l, t.Context()) != nil, true)
					}()
				}
				synctest.Wait()
				equal(t, "due at once", l.writer.take() != nil, c.atOnce)
				time.Sleep(linger)
				synctest.Wait()
				equal(t, "due later", l.writer.take() != nil, !c.atOnce || c.changes > maxOperations)
			})
		})
	}
}
