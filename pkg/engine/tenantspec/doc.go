// Package tenantspec compiles the rules of a Tenant to what the cluster enforces: metadata for its
// namespaces, objects in each of them, and the admission policies that read that metadata. Its functions are
// pure, and take a Tenant that validation.ReadTenant has returned.
package tenantspec
