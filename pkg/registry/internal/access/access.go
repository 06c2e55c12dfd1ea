// Package access asks the cluster whether the caller may act through a ServiceAccount.
package access

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/tenure-k8s/tenure/internal/account"
)

// Impersonate reports whether the request's user may impersonate one account,
// or all of a namespace if it has no name. An error is an API status error.
func Impersonate(ctx context.Context, authz authorizer.UnconditionalAuthorizer, runsAs account.Account) (allowed bool, err error) {
	requester, ok := request.UserFrom(ctx)
	if !ok {
		return false, apierrors.NewInternalError(errors.New("the request has no user"))
	}
	decision, _, err := authz.Authorize(ctx, authorizer.AttributesRecord{
		User:            requester,
		Verb:            "impersonate",
		APIVersion:      "v1",
		Resource:        "serviceaccounts",
		Namespace:       runsAs.Namespace,
		Name:            runsAs.Name,
		ResourceRequest: true,
	})
	if decision != authorizer.DecisionAllow && err != nil {
		return false, apierrors.NewInternalError(fmt.Errorf("check the right to impersonate: %w", err))
	}
	return decision == authorizer.DecisionAllow, nil
}
