package migrate

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

// The record of a migration is a Lease in kube-system. Its holder is the one command that may run, and its
// annotations say which export holds Capsule's objects. Any other export could bring back a removed owner.
const (
	recordName = "tenure-migration"

	sealAnnotation     = "tenure.dev/export-seal"
	pathAnnotation     = "tenure.dev/export-path"
	finishedAnnotation = "tenure.dev/finished"

	lockDuration = 10 * time.Second
)

var errLockLost = errors.New("another command has taken over the migration")

func (t *takeover) records() coordinationv1client.LeaseInterface {
	return t.Kube.CoordinationV1().Leases(metav1.NamespaceSystem)
}

// alone calls work while it holds the record. The lock of a command that was killed ends after lockDuration.
func (t *takeover) alone(ctx context.Context, work func(context.Context) error) error {
	holder := "kubectl-tenure-" + rand.Text()
	if err := t.lock(ctx, holder); err != nil {
		return fmt.Errorf("make sure that no other command is moving the cluster: %w", err)
	}
	held, cancel := context.WithCancelCause(ctx)
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		cancel(t.renew(held, holder))
	}()
	err := work(held)
	cancel(nil)
	<-renewing
	if errors.Is(context.Cause(held), errLockLost) {
		return errLockLost
	}
	t.unlock(context.WithoutCancel(ctx), holder)
	return err
}

func (t *takeover) lock(ctx context.Context, holder string) error {
	_, err := t.records().Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: recordName},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(lockDuration.Seconds()))},
	}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, lockDuration*3/2)
	defer cancel()
	if err := t.seize(limited, types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: recordName}, holder, int32(lockDuration.Seconds())); err != nil {
		return err
	}
	if _, err = t.held(ctx, holder); apierrors.IsNotFound(err) {
		// The other command has ended meanwhile, and left nothing to record.
		return t.lock(ctx, holder)
	}
	return err
}

// held returns the record, or errLockLost if it has another holder.
func (t *takeover) held(ctx context.Context, holder string) (*coordinationv1.Lease, error) {
	lease, err := t.records().Get(ctx, recordName, metav1.GetOptions{})
	if err == nil && ptr.Deref(lease.Spec.HolderIdentity, "") != holder {
		return nil, errLockLost
	}
	return lease, err
}

// renew returns when ctx ends or the lock is lost. After any other failure it tries again.
func (t *takeover) renew(ctx context.Context, holder string) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(lockDuration / 5):
		}
		if lease, err := t.held(ctx, holder); errors.Is(err, errLockLost) {
			return err
		} else if err == nil {
			lease.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = t.records().Update(ctx, lease, metav1.UpdateOptions{})
		}
	}
}

// unlock reports no failure, since the lock also ends by itself.
func (t *takeover) unlock(ctx context.Context, holder string) {
	ctx, cancel := context.WithTimeout(ctx, lockDuration/5)
	defer cancel()
	_ = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		lease, err := t.held(ctx, holder)
		if err != nil {
			return err
		}
		if lease.Annotations[sealAnnotation] == "" {
			return t.records().Delete(ctx, recordName, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		}
		lease.Spec.HolderIdentity = nil
		_, err = t.records().Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}

// readRecord sets t.sealed, and reports whether a migration has finished. While one has not, it refuses
// every export but that migration's.
func (t *takeover) readRecord(ctx context.Context) (finished bool, err error) {
	lease, err := t.records().Get(ctx, recordName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("read the record of the migration: %w", err)
	}
	seal, finished := lease.Annotations[sealAnnotation], lease.Annotations[finishedAnnotation] == "true"
	if t.sealed = seal != "" && !finished; t.sealed && seal != t.export.Seal {
		return false, fmt.Errorf("a migration has begun to remove Capsule's CRDs, and %s is not its export: name that with --export. It was saved as %q",
			t.path, lease.Annotations[pathAnnotation])
	}
	return finished, nil
}

// seal makes this export the only one with which the migration can go on.
func (t *takeover) seal(ctx context.Context) error {
	if t.sealed {
		return nil
	}
	t.export.Seal = rand.Text()
	path, err := filepath.Abs(t.path)
	if err := errors.Join(err, t.export.write(t.path)); err != nil {
		return err
	}
	err = t.record(ctx, map[string]*string{sealAnnotation: &t.export.Seal, pathAnnotation: &path, finishedAnnotation: nil})
	t.sealed = err == nil
	return err
}

func (t *takeover) record(ctx context.Context, annotations map[string]*string) error {
	patch, err := json.Marshal(map[string]metadataPatch{"metadata": {Annotations: annotations}})
	if err == nil {
		_, err = t.records().Patch(ctx, recordName, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		return fmt.Errorf("record the progress in the Lease %s/%s: %w", metav1.NamespaceSystem, recordName, err)
	}
	return nil
}
