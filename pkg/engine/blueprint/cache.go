package blueprint

import (
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
)

const cacheSize = 512

// Cache keeps the blueprints that were used last. The zero value is ready, and
// safe for concurrent use.
type Cache struct {
	mu      sync.Mutex
	entries *lru.Cache
}

type version struct {
	uid        types.UID
	generation int64
}

type compilation = func() (*Blueprint, error)

// Get returns the offer's blueprint, compiled once per UID and generation. A
// template without a UID was never stored, and is compiled every time.
func (c *Cache) Get(o Offer) (*Blueprint, error) {
	if o.Meta.UID == "" {
		return o.compile()
	}
	return c.entry(o)()
}

// entry leaves the compiling to its caller, so that a slow template holds up no other.
func (c *Cache) entry(o Offer) compilation {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = lru.New(cacheSize)
	}
	key := version{uid: o.Meta.UID, generation: o.Meta.Generation}
	if entry, ok := c.entries.Get(key); ok {
		return entry.(compilation)
	}
	entry := sync.OnceValues(o.compile)
	c.entries.Add(key, entry)
	return entry
}

func (o Offer) compile() (*Blueprint, error) {
	b, errs := Compile(o.Spec, specPath)
	if len(errs) > 0 {
		return nil, fmt.Errorf("compile %s %s: %w", o.Kind, o.Meta.Name, errs.ToAggregate())
	}
	return b, nil
}
