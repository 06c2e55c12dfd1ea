package store

import (
	"encoding/json"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxSpecBytes leaves a third of etcd's default limit for metadata and status.
const maxSpecBytes = 1 << 20

// validateSize measures a spec as it is stored.
func validateSize(spec any) field.ErrorList {
	if stored, err := json.Marshal(spec); err == nil && len(stored) > maxSpecBytes {
		return field.ErrorList{field.TooLong(field.NewPath("spec"), "", maxSpecBytes)}
	}
	return nil
}

// tooLargeError is a 413 to the client. To the library it is still etcd's
// error, on which it tries again without managedFields.
type tooLargeError struct{ rpctypes.EtcdError }

// Status implements apierrors.APIStatus.
func (tooLargeError) Status() metav1.Status {
	return apierrors.NewRequestEntityTooLargeError(
		"the object, with its metadata and status, is larger than the store accepts (1.5 MiB by default); shorten or split it").Status()
}

// explainTooLarge replaces the refusals of etcd and of its client, which would read as server faults.
func explainTooLarge(err error) error {
	if err == nil || !errors.Is(err, rpctypes.ErrRequestTooLarge) && !strings.Contains(err.Error(), "code = ResourceExhausted desc = trying to send message larger than max") {
		return err
	}
	var refusal tooLargeError
	errors.As(rpctypes.ErrRequestTooLarge, &refusal.EtcdError)
	return refusal
}
