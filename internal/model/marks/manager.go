package marks

import (
	"crypto/sha256"
	"encoding/hex"
	"hash/fnv"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// Manager is the field manager of patches that touch only tracking metadata.
	Manager = "projectcapsule.dev/resource/controller"

	permitManagerPrefix = "projectcapsule.dev/resource/resourcepermit/"
	tenantManagerPrefix = "projectcapsule.dev/resource/tenant/"

	maxManagerLength = 128
	digestLength     = 16
)

var replicationManager = regexp.MustCompile(`^[0-9a-z]{1,13}/[^/]*/[^/]*[/~]`)

// ReplicationPrefix starts every field manager of one replication. namespace
// is empty for a GlobalTenantResource. The names are Capsule's, so that what
// it applied is taken over without conflicts.
func ReplicationPrefix(namespace, name string) string {
	if namespace == "" {
		namespace = "Cluster"
	}
	hash := fnv.New64a()
	hash.Write([]byte(namespace + "\x00" + name))
	return strconv.FormatUint(hash.Sum64(), 36) + "/"
}

// ReplicationManager names the field manager of one processed item.
func ReplicationManager(prefix, namespace, tenant, origin string) string {
	return shorten(prefix + namespace + "/" + tenant + "/" + origin + "/")
}

// shorten fits a name to Kubernetes' limit, and keeps distinct names distinct.
func shorten(name string) string {
	if len(name) <= maxManagerLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:maxManagerLength-digestLength-1] + "~" + hex.EncodeToString(sum[:])[:digestLength]
}

// PermitManager names a permit's field manager.
func PermitManager(permit types.UID) string { return permitManagerPrefix + string(permit) }

// TenantManager names the field manager of what is kept for a Tenant.
func TenantManager(tenant string) string { return shorten(tenantManagerPrefix + tenant) }

// ManagerFamily is the family whose claims use a field manager of this form, if any.
func ManagerFamily(manager string) Family {
	switch {
	case strings.HasPrefix(manager, permitManagerPrefix):
		return Permits
	case strings.HasPrefix(manager, tenantManagerPrefix):
		return Tenants
	case replicationManager.MatchString(manager) || IsBesideManager(manager):
		return Replications
	}
	return ""
}
