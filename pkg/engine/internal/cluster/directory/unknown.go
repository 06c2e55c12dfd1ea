package directory

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
)

// Unknown says why the caches may be out of date, or returns nothing. That happens only beside Capsule.
func (d *Directory) Unknown() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.failures) == 0 {
		return ""
	}
	// Of the resources, tenants sorts last.
	return d.failures[slices.Max(slices.Collect(maps.Keys(d.failures)))]
}

// OnKnowledgeChange has changed called when Unknown or Awaited changes. It must be called before the informers start.
func (d *Directory) OnKnowledgeChange(changed func()) { d.listeners = append(d.listeners, changed) }

func (d *Directory) announce() {
	for _, changed := range d.listeners {
		changed()
	}
}

func (d *Directory) setFailure(resource string, err error) {
	before := d.Unknown()
	d.mu.Lock()
	if delete(d.failures, resource); err != nil {
		d.failures[resource] = err.Error()
	}
	d.mu.Unlock()
	if d.Unknown() != before {
		d.announce()
	}
}

// Memory lets a Directory notice that the Tenants come from another source than before: from our own store
// in place of Capsule's CRD, from the CRD in place of the store, or from a CRD that was installed again.
type Memory struct {
	// Stored is what Save was last given, or empty.
	Stored []byte
	Save   func([]byte)
	// InUse returns the Tenants for which objects have been written.
	InUse func() sets.Set[string]
}

// awaited holds the Tenants that the present source has never had. Nobody has deleted them, and they may be
// about to be imported.
type awaited struct {
	Memory
	mu     sync.Mutex
	record awaitedRecord
}

type awaitedRecord struct {
	// Source is the UID of the CRD, or empty for our own store.
	Source types.UID `json:"source,omitempty"`
	// Awaited is shared with readers, and is never changed in place.
	Awaited sets.Set[string] `json:"awaited,omitempty"`
}

// Remember makes Awaited work. It must be called before the informers start.
func (d *Directory) Remember(memory Memory) error {
	if len(memory.Stored) > 0 {
		if err := json.Unmarshal(memory.Stored, &d.awaited.record); err != nil {
			return fmt.Errorf("decode where the Tenants came from: %w", err)
		}
	}
	if d.awaited.Memory = memory; d.Capsule == nil {
		d.awaited.listed("", nil)
	}
	return loop.OnChange(d.TenantInformer, func(_, tenant *capsule.Tenant) {
		if tenant != nil && d.awaited.arrived(tenant.Name) {
			d.announce()
		}
	})
}

// Awaited returns the Tenants that were in use before their source changed, and have yet to be created again.
func (d *Directory) Awaited() sets.Set[string] {
	d.awaited.mu.Lock()
	defer d.awaited.mu.Unlock()
	return d.awaited.record.Awaited
}

// listed is told the source, and the Tenants that it is known to have.
func (a *awaited) listed(source types.UID, names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.InUse != nil && source != a.record.Source {
		a.store(awaitedRecord{Source: source, Awaited: a.InUse().Delete(names...)})
	}
}

// arrived reports whether the Tenant was awaited.
func (a *awaited) arrived(name string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.record.Awaited.Has(name) {
		return false
	}
	a.store(awaitedRecord{Source: a.record.Source, Awaited: a.record.Awaited.Clone().Delete(name)})
	return true
}

func (a *awaited) store(next awaitedRecord) {
	a.record = next
	data, _ := json.Marshal(next) // Strings always encode.
	a.Save(data)
}
