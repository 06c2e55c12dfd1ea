package windowspec

import (
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
)

// Username is that of the account that a window's actions run as. The window must name one.
func Username(window *v1alpha1.ChangeWindow) string {
	account := window.Spec.ServiceAccount
	return serviceaccount.MakeUsername(account.Namespace, account.Name)
}

// Succeeds reports whether a window may take over the journal that an earlier one of that name
// wrote as username. Only with actions has its author been checked for the right to act as the account.
func Succeeds(window *v1alpha1.ChangeWindow, name, username string) bool {
	return window.Name == name && len(window.Spec.Actions) > 0 && window.Spec.ServiceAccount != nil && Username(window) == username
}
