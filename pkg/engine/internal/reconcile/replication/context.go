package replication

import (
	"sync"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/engine/internal/cluster/directory"
	"github.com/tenure-k8s/tenure/pkg/engine/replica"
)

// tenantValues converts each version of a Tenant once: it lists all of its
// namespaces, so converting it for each of them would take quadratic time.
type tenantValues struct{ plain, withSpaces sync.Map }

type tenantValue struct {
	source *capsule.Tenant
	roster *directory.Roster
	value  map[string]any
}

func (t *tenantValues) get(d *directory.Directory, source *capsule.Tenant, program *replica.Program) (map[string]any, error) {
	name := replica.NoTenant
	if source != nil {
		name = source.Name
	}
	byName, roster := &t.plain, d.Roster()
	if program.ReadsSpaces {
		byName = &t.withSpaces
	}
	if cached, ok := byName.Load(name); ok && cached.(tenantValue).source == source && cached.(tenantValue).roster == roster {
		return cached.(tenantValue).value, nil
	}
	var owners []capsule.Owner
	if source != nil {
		owners = roster.Owners(source)
	}
	value, err := replica.TenantValue(program.Visible(source), owners, d.Members(name))
	if err == nil {
		byName.Store(name, tenantValue{source: source, roster: roster, value: value})
	}
	return value, err
}

func (t *tenantValues) forget(name string) {
	t.plain.Delete(name)
	t.withSpaces.Delete(name)
}
