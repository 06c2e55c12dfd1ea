package tenant

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/tenantspec"
)

// maxMarksBytes leaves three quarters of a namespace's annotations to others, and to the classes that selectors add.
const maxMarksBytes = 64 << 10

// validateMarks refuses rules that are too large for the annotations of a namespace. A stored Tenant that is
// over the limit can still be edited, as long as its rules do not grow.
func validateMarks(t, old *v1beta2.Tenant) field.ErrorList {
	size := sizeOfMarks(t)
	if size <= maxMarksBytes || old != nil && size <= sizeOfMarks(old) {
		return nil
	}
	return field.ErrorList{field.Forbidden(field.NewPath("spec"), fmt.Sprintf(
		"the rules for workloads and the network take %d bytes on each namespace, and the limit is %d: replace long lists with regular expressions", size, maxMarksBytes))}
}

func sizeOfMarks(t *v1beta2.Tenant) (size int) {
	read, _ := validation.ReadTenant(t)
	read.Status = v1beta2.TenantStatus{}
	for key, value := range tenantspec.Marks(read).Annotations {
		size += len(key) + len(value)
	}
	return size
}
