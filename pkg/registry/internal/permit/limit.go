package permit

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
)

// reserve enforces maxOpenPerUser. One requestor's creates for one template
// take turns from the count until the write, so each sees all before it.
func (s *strategy) reserve(ctx context.Context, p *addons.ResourcePermit) (release func(), err error) {
	offer, err := s.template(ctx, p)
	if err != nil {
		return nil, err
	}
	limit := offer.Spec.MaxOpenPerUser
	if limit == nil {
		return func() {}, nil
	}
	unlock, err := s.Locks.lock(ctx, templateNamespace(p)+"/"+p.Spec.Template.Name+"/"+p.Spec.Requestor.Name)
	if err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("wait to count open permits: %w", err))
	}
	if err := s.checkLimit(ctx, p, int(*limit)); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

func (s *strategy) checkLimit(ctx context.Context, p *addons.ResourcePermit, limit int) error {
	// With no resourceVersion, the list is as new as the last write by any replica.
	list, err := s.permits.List(request.WithNamespace(ctx, templateNamespace(p)), nil)
	if err != nil {
		return apierrors.NewInternalError(fmt.Errorf("count open permits: %w", err))
	}
	open, permits := 0, list.(*addons.ResourcePermitList).Items
	for i := range permits {
		if countsAgainst(&permits[i], p) {
			open++
		}
	}
	if open < limit {
		return nil
	}
	return forbidden(p, fmt.Errorf("%q already has as many open permits as %s allows (maxOpenPerUser: %d); expire one first",
		p.Spec.Requestor.Name, templateOf(p), limit))
}

func countsAgainst(other, p *addons.ResourcePermit) bool {
	switch {
	case other.Status.Phase == addons.PhaseDenied, other.Status.Phase == addons.PhaseExpired:
		return false
	case other.DeletionTimestamp != nil && other.Status.Active == nil:
		return false // It was withdrawn, and can no longer be granted.
	case other.Namespace == p.Namespace && other.Name == p.Name:
		return false // The create will fail with the more telling AlreadyExists.
	}
	return other.Spec.Template == p.Spec.Template && other.Spec.Requestor.Name == p.Spec.Requestor.Name
}
