package validation

import (
	"errors"
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// ReadImpersonation returns the default accounts that a configuration chooses. c may be nil. After an error,
// a replication that names no account must not run: the account that was meant may be narrower than any other.
func ReadImpersonation(c *v1beta2.CapsuleConfiguration) (none v1beta2.Impersonation, err error) {
	if c == nil {
		return none, nil
	}
	if marks.IsUnreadable(c) {
		return none, errors.New("the default accounts are unknown, because the CapsuleConfiguration cannot be read whole")
	}
	valid, findings := ReadConfiguration(c)
	if len(findings.Invalid) > 0 {
		return none, fmt.Errorf("replications that name no account are stopped until the CapsuleConfiguration is corrected: %s",
			printable(findings.Invalid[0].Error(), 300))
	}
	return ptr.Deref(valid.Spec.Impersonation, none), nil
}
