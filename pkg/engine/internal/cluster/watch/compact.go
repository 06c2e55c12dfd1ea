package watch

import (
	"slices"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/kinds"
)

// compact is an Object as the cache keeps it. What the targets of a parent have in common is in memory once.
type compact struct {
	uid             types.UID
	resourceVersion string
	generation      int64
	created         time.Time
	managers        []Manager
	common          unique.Handle[common]
}

type common struct {
	marks marks.Set
	// namesItself is set in place of the mark that names the target.
	namesItself, deleting, ownedByParent bool
}

func newCompact(target kinds.Target, object *Object) *compact {
	shared := common{marks: object.Marks, deleting: object.Deleting, ownedByParent: object.OwnedByParent}
	if shared.namesItself = shared.marks[marks.MarkTarget] == target.Mark(); shared.namesItself {
		shared.marks[marks.MarkTarget] = ""
	}
	return &compact{
		uid: object.UID, resourceVersion: object.ResourceVersion, generation: object.Generation, created: object.Created,
		managers: object.Managers, common: unique.Make(shared),
	}
}

// expand returns nil if c is.
func (c *compact) expand(target kinds.Target) *Object {
	if c == nil {
		return nil
	}
	shared := c.common.Value()
	if shared.namesItself {
		shared.marks[marks.MarkTarget] = target.Mark()
	}
	return &Object{
		UID: c.uid, ResourceVersion: c.resourceVersion, Generation: c.generation, Created: c.created, Managers: c.managers,
		Marks: shared.marks, Deleting: shared.deleting, OwnedByParent: shared.ownedByParent,
	}
}

// equivalent reports whether two states differ in nothing but their resourceVersion and generation.
func (c *compact) equivalent(other *compact) bool {
	if c == nil || other == nil {
		return c == other
	}
	return c.uid == other.uid && c.common == other.common && slices.Equal(c.managers, other.managers)
}

func (k *targetKind) compact(object *metav1.PartialObjectMetadata) *compact {
	return newCompact(targetOf(k.kind, nameOf(object)), Summarize(object))
}
