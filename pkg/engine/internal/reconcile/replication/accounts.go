package replication

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/account"
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/loop"
)

// accountsFor returns the defaults of the flags and the configuration together. It fails if the replication
// depends on them, and the configuration's are invalid.
func (r *Reconciler) accountsFor(object *replication) (account.Defaults, error) {
	if object.named.Name != "" {
		return r.Accounts, nil
	}
	chosen, err := r.Directory.Impersonation()
	return r.Accounts.With(chosen), err
}

// confirmAccounts fails if a plan's default account came from a cache that is behind. A replication that is
// applied right after the configuration would otherwise start as the account that was just replaced.
func (r *Reconciler) confirmAccounts(ctx context.Context, p *plan) error {
	if p.object.named.Name != "" {
		return nil
	}
	stored, err := r.currentConfiguration(ctx)
	if err != nil {
		return fmt.Errorf("read the default accounts: %w", err)
	}
	if chosen, err := validation.ReadImpersonation(stored); err != nil || p.accountsErr != nil || r.Accounts.With(chosen) != p.accounts ||
		p.lapse == "" && account.DefaultChanged(p.authority, r.neededBy(p.object, p.accounts)) != "" {
		return loop.ErrRetry
	}
	return nil
}

// currentConfiguration reads no cache. It returns nil if there is no configuration.
func (r *Reconciler) currentConfiguration(ctx context.Context) (*capsule.CapsuleConfiguration, error) {
	if reader := r.Directory.Capsule; reader != nil {
		return reader.Configuration(ctx)
	}
	stored, err := r.Client.CapsuleConfigurations().Get(ctx, capsule.DefaultConfigurationName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return stored, err
}

func (r *Reconciler) configurationChanged(before, after *capsule.CapsuleConfiguration) {
	if cmp.Or(after, before).Name != capsule.DefaultConfigurationName || before != nil && after != nil && sameMetadata(&before.ObjectMeta, &after.ObjectMeta) {
		return
	}
	r.queueAll()
}

func (r *Reconciler) queueAll() {
	for _, run := range r.allRuns() {
		r.queue.Add(run.key())
	}
}
