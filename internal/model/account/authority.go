package account

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

// Values of ReplicationAuthority.DefaultAccount that are no username.
const (
	AnyAccount  = "*"
	OwnExecutor = "executor"
)

// ReasonAuthorityChanged is the reason of Ready while a replication waits to be applied again.
const ReasonAuthorityChanged = "AuthorityChanged"

// FormerUID is the annotation of an imported Tenant that holds the UID which it had in Capsule. It can be set
// only when the Tenant is created.
const FormerUID = "tenure.dev/former-uid"

// TenantUID identifies a Tenant in an authority. An imported Tenant is the same one as before.
func TenantUID(tenant *capsule.Tenant) types.UID {
	return cmp.Or(types.UID(tenant.Annotations[FormerUID]), tenant.UID)
}

// Needed returns the authority that a replication needs at present. namespace is empty for a
// global one. tenant is the name in the namespace's label, and uid is empty if there is no such Tenant.
func (d Defaults) Needed(namespace string, named bool, tenant string, uid types.UID) capsule.ReplicationAuthority {
	needed := capsule.ReplicationAuthority{Tenant: tenant, TenantUID: uid}
	switch runsAs, resolved := d.ForNamespaced(namespace, "", ""); {
	case named:
	case namespace == "":
		needed.DefaultAccount = d.ForGlobal(Account{}).Username()
	case resolved:
		needed.DefaultAccount = runsAs.Username()
	default:
		needed.DefaultAccount = OwnExecutor
	}
	return needed
}

// Checked returns the authority in a status, with what it leaves open filled in from needed.
// An earlier release recorded none, so there the account that last ran stands in for it.
func (d Defaults) Checked(status *capsule.ReplicationStatus, needed capsule.ReplicationAuthority) capsule.ReplicationAuthority {
	var checked capsule.ReplicationAuthority
	if ran := status.ServiceAccount; status.Authority != nil {
		checked = *status.Authority
	} else if ran != nil && needed.DefaultAccount != "" {
		checked.DefaultAccount = Account{Namespace: ran.Namespace, Name: ran.Name}.Username()
		if tenant, ok := d.ExecutorsTenant(checked.DefaultAccount); ok && checked.DefaultAccount != needed.DefaultAccount {
			checked.Tenant, checked.DefaultAccount = tenant, OwnExecutor
		}
	}
	return Complete(checked, needed)
}

// Complete fills in what checked leaves open, and changes nothing else.
func Complete(checked, from capsule.ReplicationAuthority) capsule.ReplicationAuthority {
	if checked.Tenant = cmp.Or(checked.Tenant, from.Tenant); checked.Tenant == from.Tenant {
		checked.TenantUID = cmp.Or(checked.TenantUID, from.TenantUID)
	}
	checked.DefaultAccount = cmp.Or(checked.DefaultAccount, from.DefaultAccount)
	return checked
}

// TenantChanged explains why a TenantResource may not run in the Tenant that its namespace is in, or returns nothing.
func TenantChanged(checked, needed capsule.ReplicationAuthority) string {
	switch {
	case needed.TenantUID == "" || needed.TenantUID == checked.TenantUID:
		return ""
	case needed.Tenant == checked.Tenant:
		return fmt.Sprintf("Tenant %s was deleted and created again since this was written: one of its owners must apply it again", needed.Tenant)
	}
	return fmt.Sprintf("this was written for Tenant %s, and its namespace now belongs to Tenant %s: an owner of %[2]s must apply it again", checked.Tenant, needed.Tenant)
}

// DefaultChanged explains why a replication may not run as the server's default account, or returns nothing.
func DefaultChanged(checked, needed capsule.ReplicationAuthority) string {
	if needed.DefaultAccount == "" || checked.DefaultAccount == AnyAccount || checked.DefaultAccount == needed.DefaultAccount {
		return ""
	}
	return fmt.Sprintf("the default account has changed from %s to %s since this was written: somebody who may use the new one must apply it again",
		checked.DefaultAccount, needed.DefaultAccount)
}
