package directory

import (
	"github.com/tenure-k8s/tenure/internal/validation"
	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// impersonation is what was read from one copy of the configuration.
type impersonation struct {
	from   *capsule.CapsuleConfiguration
	chosen capsule.Impersonation
	err    error
}

// Impersonation is validation.ReadImpersonation for the configuration that counts.
func (d *Directory) Impersonation() (capsule.Impersonation, error) {
	configuration, known := d.Configuration(), d.impersonation.Load()
	if known == nil || known.from != configuration {
		known = &impersonation{from: configuration}
		known.chosen, known.err = validation.ReadImpersonation(configuration)
		d.impersonation.Store(known)
	}
	return known.chosen, known.err
}
