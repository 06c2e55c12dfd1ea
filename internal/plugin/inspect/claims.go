package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// findParents traces field managers to parents. A manager's name holds only a
// hash or a UID, so the parents have to be listed.
func (q *inquiry) findParents(ctx context.Context, object *metav1.PartialObjectMetadata) {
	if beside := q.cluster.Served(capsule.SchemeGroupVersion) != capsule.SchemeGroupVersion; beside && marks.Read(object.Labels, object.Annotations).OfCapsule() {
		q.add(managedBy, "", "by Capsule, according to its labels, so Tenure leaves it alone")
		return
	}
	managers := map[marks.Family][]string{}
	for _, entry := range object.ManagedFields {
		if family := marks.ManagerFamily(entry.Manager); family != "" {
			managers[family] = append(managers[family], entry.Manager)
		}
	}
	for _, manager := range managers[marks.Tenants] {
		q.add(managedBy, "Tenant "+strings.TrimPrefix(manager, marks.TenantManager("")), "keeps it")
	}
	q.trace(ctx, object, managers[marks.Replications], "a replication", globalKind, localKind)
	q.trace(ctx, object, managers[marks.Permits], "a permit", permitKind)
	if object.Labels[marks.ManagedBy] != "" && len(managers) == 0 && q.marksAreFor(object) {
		q.add(unknown, "", "it is marked as managed, but no parent's field manager is on it")
	}
}

func (q *inquiry) trace(ctx context.Context, object *metav1.PartialObjectMetadata, managers []string, what string, kinds ...parentKind) {
	var obstacles []string
	for _, kind := range kinds {
		if len(managers) == 0 {
			return
		}
		candidates, err := q.candidates(ctx, kind, object.Annotations[marks.Protector])
		if err != nil {
			obstacles = append(obstacles, cannot("list all "+kind.name+"s", err))
		}
		for _, candidate := range candidates {
			before := len(managers)
			managers = slices.DeleteFunc(managers, func(manager string) bool {
				if kind == permitKind {
					return manager == marks.PermitManager(candidate.UID)
				}
				return marks.IsManagerOf(manager, candidate.Namespace, candidate.Name)
			})
			if len(managers) < before {
				q.explainClaim(ctx, parent{q.cluster, kind, candidate.Namespace, candidate.Name})
			}
		}
	}
	switch {
	case len(managers) == 0:
	case len(obstacles) > 0:
		q.add(managedBy, "", "by "+what+" that cannot be named: "+strings.Join(obstacles, "; "))
	default:
		q.add(unknown, "", what+" that no longer exists left the field manager "+strings.Join(managers, ", "))
	}
}

// candidates returns the parents of a kind that the user can find. With an error, there may be others.
func (q *inquiry) candidates(ctx context.Context, kind parentKind, protector string) (found []metav1.PartialObjectMetadata, err error) {
	client := q.cluster.Metadata.Resource(q.cluster.ServedResource(kind.resource))
	all, err := client.List(ctx, metav1.ListOptions{})
	if err == nil {
		return all.Items, nil
	} else if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if kind != globalKind {
		if near, err := client.Namespace(cmp.Or(q.namespace, q.cluster.Namespace)).List(ctx, metav1.ListOptions{}); err == nil {
			found = near.Items
		}
	}
	// The protector's name is enough to recognise a replication's manager.
	if name, ok := strings.CutPrefix(protector, kind.name+" "); ok {
		named := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if namespace, name, ok := strings.Cut(name, "/"); ok {
			named.Namespace, named.Name = namespace, name
		}
		// Anyone may write this annotation on a new object.
		if checkPath(named.Namespace, named.Name) != nil {
			return found, err
		}
		if live, err := client.Namespace(named.Namespace).Get(ctx, named.Name, metav1.GetOptions{}); err == nil {
			named = *live
		}
		found = append(found, named)
	}
	return found, err
}

func (q *inquiry) isTarget(item managed.ProcessedItem) bool {
	return item.Group == q.kind().Group && item.Kind == q.kind().Kind && item.Name == q.name &&
		(item.Status.ClusterScoped || item.Namespace == q.namespace)
}

func (q *inquiry) explainClaim(ctx context.Context, p parent) {
	var until time.Time
	if p.kind == permitKind {
		if s, err := p.summary(ctx); err != nil {
			q.add(unknown, p.String(), cannot("read when it ends", err))
		} else if active := s.Status.Active.ActivePeriod; active != nil && active.Until != nil {
			until = active.Until.Time
		}
	}
	list, err := p.items(ctx, managed.ProcessedItemOptions{TargetNamespace: q.namespace})
	if err != nil {
		q.addUntil(managedBy, p.String(), "has applied it; "+cannot("read its items", err), until)
		return
	}
	items := slices.DeleteFunc(list.Items, func(item managed.ProcessedItem) bool { return !q.isTarget(item) })
	if len(items) == 0 {
		q.add(unknown, p.String(), "its field manager is on the object, but it lists no such item")
	}
	for _, item := range items {
		q.addUntil(managedBy, p.String(), describeClaim(item.Status), until)
		if item.Origin == copyOrigin && p.kind != permitKind {
			q.findSource(ctx, p, item)
		}
		if item.Failed() {
			q.add(failed, p.String(), item.Status.Message)
		}
	}
}

func describeClaim(status managed.ItemStatus) string {
	if status.Policy == nil {
		return "wants it"
	}
	did, end := "adopted it", "takes its fields off"
	if status.Created {
		did, end = "created it", "deletes it"
	}
	if status.Policy.Deletion == managed.DeletionOrphan {
		end = "leaves it"
	}
	if status.Policy.Protects() {
		did += " and protects it"
	}
	return did + " (" + end + " when done)"
}

func (q *inquiry) marksAreFor(object *metav1.PartialObjectMetadata) bool {
	return object.Annotations[marks.Target] == marks.TargetValue(q.kind(), q.namespace, q.name)
}

// findProtection reads the marks as the protection policy does, so it needs no right to any parent.
func (q *inquiry) findProtection(object *metav1.PartialObjectMetadata) {
	if object.Labels[marks.ProtectedBy] == "" || !q.marksAreFor(object) {
		return
	}
	message := "edits and deletes are refused"
	if writers := object.Annotations[marks.Writers]; writers != "" {
		message += ", except from " + strings.ReplaceAll(writers, ",", ", ")
	}
	var until time.Time
	if object.Labels[marks.PermitProtection] != "" && object.Labels[marks.ReplicationProtection] == "" {
		until, _ = time.Parse(time.RFC3339, object.Annotations[marks.ActiveUntil]) // A permit with no end leaves it out.
	}
	q.addUntil(protected, object.Annotations[marks.Protector], message, until)
}
