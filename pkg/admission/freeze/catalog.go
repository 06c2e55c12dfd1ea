package freeze

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

type discoverFunc func(ctx context.Context, groupVersion string) (*metav1.APIResourceList, error)

// catalog remembers which kind each resource holds. Windows name kinds, while
// webhook rules and subresource requests name resources.
type catalog struct {
	discover discoverFunc

	mu    sync.RWMutex
	kinds map[schema.GroupVersionResource]string
}

func newCatalog(discover discoverFunc) *catalog {
	return &catalog{discover: discover, kinds: map[schema.GroupVersionResource]string{}}
}

// refresh reads a group version again. After a failure, what was known stays.
func (c *catalog) refresh(ctx context.Context, gv schema.GroupVersion) error {
	list, err := c.discover(ctx, gv.String())
	if err != nil {
		return fmt.Errorf("discover %s: %w", gv, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.kinds, func(resource schema.GroupVersionResource, _ string) bool { return resource.GroupVersion() == gv })
	for _, resource := range list.APIResources {
		if !strings.Contains(resource.Name, "/") {
			c.kinds[gv.WithResource(resource.Name)] = resource.Kind
		}
	}
	return nil
}

// kindOf asks the cluster only about a resource that it has not seen.
func (c *catalog) kindOf(ctx context.Context, resource schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	kind := c.cachedKind(resource)
	if kind == "" {
		if err := c.refresh(ctx, resource.GroupVersion()); err != nil {
			return schema.GroupVersionKind{}, err
		}
		if kind = c.cachedKind(resource); kind == "" {
			return schema.GroupVersionKind{}, fmt.Errorf("%s does not list %s", resource.GroupVersion(), resource.Resource)
		}
	}
	return resource.GroupVersion().WithKind(kind), nil
}

func (c *catalog) cachedKind(resource schema.GroupVersionResource) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.kinds[resource]
}

// resourceOf answers from memory. It is empty unless exactly one resource holds the kind.
func (c *catalog) resourceOf(kind schema.GroupVersionKind) (name string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for resource, held := range c.kinds {
		if resource.GroupVersion().WithKind(held) != kind {
			continue
		}
		if name != "" {
			return ""
		}
		name = resource.Resource
	}
	return name
}
