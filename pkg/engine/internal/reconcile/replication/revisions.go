package replication

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenure-k8s/tenure/internal/model/account"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/reconcile/replication/rollout"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/health"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/target/ledger"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// A rollout is stored as notes in the ledger: one for its progress, one for the content of each
// revision, and one for each destination that has a revision other than the last complete one.
const (
	progressNote   = "progress"
	revisionPrefix = "revision/"
	pinPrefix      = "destination/"
)

func revisionNote(number int64) string { return revisionPrefix + strconv.FormatInt(number, 10) }

func pinNote(slot ledger.Slot) string { return pinPrefix + slot.Tenant + "/" + slot.Namespace }

// encoded is for values that were decoded from JSON or hold only plain fields, which always encode.
func encoded(value any) json.RawMessage {
	result, _ := json.Marshal(value)
	return result
}

// readProgress returns what is stored of a rollout, which may be nothing.
func readProgress(notes ledger.Notes) (progress rollout.Progress, pins map[ledger.Slot]int64, err error) {
	pins = map[ledger.Slot]int64{}
	for name, value := range notes {
		if place, isPin := strings.CutPrefix(name, pinPrefix); isPin {
			var revision int64
			tenant, namespace, _ := strings.Cut(place, "/")
			err = json.Unmarshal(value, &revision)
			pins[ledger.Slot{Tenant: tenant, Namespace: namespace}] = revision
		} else if name == progressNote {
			err = json.Unmarshal(value, &progress)
		}
		if err != nil {
			return progress, nil, fmt.Errorf("read the stored rollout (%s): %w", name, err)
		}
	}
	return progress, pins, nil
}

// dropForeignRevisions deletes a rollout that was written for another Tenant, since this one may neither run nor read it.
func (r *Reconciler) dropForeignRevisions(parent ledger.Parent, tenant types.UID) {
	if progress, _, err := readProgress(r.Ledger.Notes(parent.UID)); err == nil && progress.Latest().Authority.TenantUID != tenant {
		r.Ledger.DeleteNotes(parent.UID)
	}
}

// Revisions returns the history in a replication's notes. It leaves out a revision that can no longer be decrypted.
func (e Encryption) Revisions(ctx context.Context, parent ledger.Parent, notes ledger.Notes) (revisions []capsule.Revision, err error) {
	progress, _, err := readProgress(notes)
	for _, record := range progress.History {
		revision := capsule.Revision{Number: record.Number, Created: metav1.NewTime(record.Created), Phase: record.Phase}
		if content, _, err := e.open(ctx, parent, notes[revisionNote(record.Number)]); err == nil && json.Unmarshal(content, &revision.Spec) == nil {
			revisions = append(revisions, revision)
		}
	}
	return revisions, err
}

// revision returns the part of the spec that a rollout stages.
func (r *replication) revision() json.RawMessage {
	spec := capsule.RevisionSpec{Resources: r.Spec.Resources, Scope: r.Scope, TenantSelector: r.tenantSelector}
	if r.named.Name != "" {
		spec.ServiceAccount = &managed.ServiceAccountReference{Namespace: r.named.Namespace, Name: r.named.Name}
	}
	return encoded(spec)
}

// asOf returns the replication with an earlier revision in its spec, and the authority that was checked for that.
func (r *replication) asOf(revision capsule.RevisionSpec, authority capsule.ReplicationAuthority) *replication {
	spec, status := *r.Spec, capsule.ReplicationStatus{Authority: &authority}
	spec.Resources = revision.Resources
	if r.global() {
		return fromGlobal(&capsule.GlobalTenantResource{ObjectMeta: *r.ObjectMeta, Status: status, Spec: capsule.GlobalTenantResourceSpec{
			ReplicationSpec: spec, Scope: revision.Scope, TenantSelector: revision.TenantSelector, ServiceAccount: revision.ServiceAccount,
		}})
	}
	earlier := &capsule.TenantResource{ObjectMeta: *r.ObjectMeta, Status: status, Spec: capsule.TenantResourceSpec{ReplicationSpec: spec}}
	if named := revision.ServiceAccount; named != nil {
		earlier.Spec.ServiceAccount = &managed.LocalReference{Name: named.Name}
	}
	return fromNamespaced(earlier)
}

// earlier returns the plan of an earlier revision. It returns nil if that can no
// longer run as it was checked, for example because the default account has changed.
func (p *plan) earlier(record rollout.Record, content json.RawMessage) *plan {
	var revision capsule.RevisionSpec
	if json.Unmarshal(content, &revision) != nil || revision.Scope != p.object.Scope {
		return nil
	}
	r, object := p.reconciler, p.object.asOf(revision, record.Authority)
	program, err := replica.Compile(object.Replication)
	if err != nil {
		return nil
	}
	earlier := r.newPlan(object, program)
	if earlier.lapse != "" || earlier.accountsErr != nil || account.DefaultChanged(earlier.authority, r.neededBy(object, earlier.accounts)) != "" {
		return nil
	}
	earlier.resumed, earlier.staging, earlier.health = p.resumed, p.staging, p.health
	if earlier.account != p.account {
		// The author of the checks may have no right to read as this account, and a check could ask about any field.
		earlier.health = health.Rules{}
	}
	return earlier
}
