package permit

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/model/text"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/plan"
)

const (
	maxRecordedReason      = 16 << 10
	maxRecordedTransitions = 100
)

// never is the end of access that still lasts, for selectors.
var never = metav1.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC)

// recordName sorts by the time of the request.
func recordName(permit *addons.ResourcePermit) string {
	return permit.CreationTimestamp.UTC().Format("20060102-150405-") + string(permit.UID)
}

// describe copies what a permit says into its record. It leaves what only the record knows.
func describe(record *tenure.PermitRecord, permit *addons.ResourcePermit) {
	spec, status := &permit.Spec, &permit.Status
	snapshot := cmp.Or(status.Request, &addons.Snapshot{})
	record.Spec = tenure.PermitRecordSpec{
		Permit:    tenure.PermitReference{Namespace: permit.Namespace, Name: permit.Name, UID: permit.UID},
		Tenant:    record.Spec.Tenant,
		Requestor: spec.Requestor,
		Requested: permit.CreationTimestamp,
		Template:  spec.Template,
		Reason:    text.Truncate(spec.Reason, maxRecordedReason),
		Params:    spec.Params,
		Objects:   recordedObjects(snapshot),
	}
	next := &record.Status
	next.Phase, next.Review, next.Extensions, next.KeepFor = status.Phase, status.Review, status.Extensions, snapshot.KeepFor
	next.KeepUntil = cmp.Or(status.KeepUntil, next.KeepUntil)
	if status.Active != nil {
		next.Began, next.PlannedEnd = &status.Active.From, status.Active.Until
	} else if next.Ended == nil {
		// A start that came from a receipt must stay once the receipt has gone.
		next.Began, next.PlannedEnd = nil, nil
	}
	next.Transitions = slices.Clone(status.Transitions)
	if n := len(next.Transitions); n > maxRecordedTransitions {
		next.Transitions = slices.Delete(next.Transitions, maxRecordedTransitions/2, n-maxRecordedTransitions/2)
	}
	for i := range next.Transitions {
		next.Transitions[i].EventTime = nil
	}
}

func recordedObjects(snapshot *addons.Snapshot) (objects []tenure.RecordedObject) {
	for _, group := range snapshot.Resources {
		for _, target := range group.Targets {
			var read struct {
				metav1.TypeMeta
				Metadata struct{ Namespace, Name string }
				RoleRef  rbacv1.RoleRef
				Subjects []rbacv1.Subject
			}
			// Another kind may give these fields another type. The rest is decoded all the same.
			_ = json.Unmarshal(target.Raw, &read)
			object := tenure.RecordedObject{
				APIVersion: read.APIVersion, Kind: read.Kind, Namespace: read.Metadata.Namespace, Name: read.Metadata.Name,
				Orphaned: group.Policy.Deletion == managed.DeletionOrphan,
			}
			if plan.IsBinding(targetOfRecorded(object)) {
				object.Role = path.Join(read.RoleRef.Kind, read.RoleRef.Name)
				for _, subject := range read.Subjects {
					holder := subject.Name
					if subject.Kind == rbacv1.ServiceAccountKind {
						holder = cmp.Or(subject.Namespace, object.Namespace) + "/" + holder
					}
					object.Subjects = append(object.Subjects, subject.Kind+"/"+holder)
				}
			}
			objects = append(objects, object)
		}
	}
	return objects
}

func targetOfRecorded(object tenure.RecordedObject) ledger.Target {
	kind := names.CapsuleKind((&metav1.TypeMeta{APIVersion: object.APIVersion, Kind: object.Kind}).GroupVersionKind())
	return ledger.Target{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
}

// labelRecord sets the labels by which an audit selects a span of time.
func labelRecord(record *tenure.PermitRecord) {
	from, until := &record.Spec.Requested, &record.Spec.Requested
	if record.Status.Began != nil {
		from, until = record.Status.Began, cmp.Or(record.Status.Ended, &never)
	}
	record.Labels = map[string]string{
		tenure.GrantedLabel: strconv.FormatBool(record.Status.Began != nil),
		tenure.FromLabel:    strconv.FormatInt(max(from.Unix(), 0), 10),
		tenure.UntilLabel:   strconv.FormatInt(max(until.Unix(), 0), 10),
	}
}

// retainDeleted gives a keepUntil to the record of a reviewed permit that was deleted before it had one.
func retainDeleted(status *tenure.PermitRecordStatus, now time.Time) {
	reviewed := status.Review != nil && status.Review.Verdict != addons.VerdictPending
	if keepFor := status.KeepFor.Value(); keepFor > 0 && reviewed && status.KeepUntil == nil {
		status.KeepUntil = wholeSeconds(now.Add(keepFor))
	}
}

func wholeSeconds(t time.Time) *metav1.Time { return &metav1.Time{Time: t.UTC().Truncate(time.Second)} }
