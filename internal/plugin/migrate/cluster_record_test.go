package migrate

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

func nothing(context.Context) error { return nil }

func TestOnlyOneCommandMovesTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		over, version := takeoverOf(t, exportOf(t)), 0
		over.Kube.(*kubefake.Clientset).PrependReactor("update", "leases", func(action clienttesting.Action) (bool, runtime.Object, error) {
			version++
			action.(clienttesting.UpdateAction).GetObject().(*coordinationv1.Lease).ResourceVersion = strconv.Itoa(version)
			return false, nil, nil
		})
		wantError(t, over.alone(t.Context(), func(ctx context.Context) error { return over.alone(ctx, nothing) }), "no other command")
		if _, err := over.records().Get(t.Context(), recordName, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("want no record of a command that removed nothing, got %v", err)
		}

		wantError(t, over.lock(t.Context(), "killed"), "")
		wantError(t, over.alone(t.Context(), nothing), "")

		wantError(t, over.alone(t.Context(), func(ctx context.Context) error {
			_, err := over.records().Patch(ctx, recordName, types.MergePatchType, []byte(`{"spec":{"holderIdentity":"other"}}`), metav1.PatchOptions{})
			time.Sleep(lockDuration)
			if ctx.Err() == nil {
				t.Error("the work goes on without the lock")
			}
			return errors.Join(err, ctx.Err())
		}), errLockLost.Error())
	})
}

func TestOnlyTheSealedExportGoesOn(t *testing.T) {
	first := takeoverOf(t, exportOf(t, shop))
	first.path = filepath.Join(t.TempDir(), "right.json")
	wantError(t, first.alone(t.Context(), first.seal), "")
	saved, err := loadExport(first.path)
	wantError(t, err, "")
	resume := func(e *export, wantSealed, wantFinished bool, refusal string) {
		t.Helper()
		next := &takeover{Cluster: first.Cluster, export: e}
		finished, err := next.readRecord(t.Context())
		if wantError(t, err, refusal); next.sealed != wantSealed || finished != wantFinished {
			t.Errorf("got sealed %t and finished %t, want %t and %t", next.sealed, finished, wantSealed, wantFinished)
		}
	}
	resume(saved, true, false, "")
	resume(exportOf(t, shop), true, false, "right.json")

	wantError(t, first.record(t.Context(), map[string]*string{finishedAnnotation: new("true")}), "")
	resume(saved, false, true, "")
	resume(exportOf(t, shop), false, true, "")
}
