// Package version says which release a program was built from.
package version

import "runtime/debug"

// stamp is set by the linker, in hack/dist.sh.
var stamp string

// String is the release's stamp, or else the module's version as the go command recorded it.
func String() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
