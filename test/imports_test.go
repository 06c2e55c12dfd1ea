// Package test checks properties of the source tree as a whole.
package test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/tenure-k8s/tenure/"

// A name in these lists stands for a package and all below it. It need not exist yet.
var (
	pure        = under("pkg/engine/", "expr", "render", "schedule", "params", "phase", "blueprint", "windowspec", "tenantspec", "replica", "clean", "internal/versioned", "internal/conditions")
	reconcilers = under("pkg/engine/internal/reconcile/", "replication", "tenant", "permit", "window", "notify")
	target      = []string{"pkg/engine/internal/target"}
	cluster     = []string{"pkg/engine/internal/cluster"}
	model       = []string{"internal/model"}
	helpers     = under("pkg/engine/internal/", "loop", "conditions")
	serving     = []string{"pkg/registry", "pkg/admission", "internal/server", "cmd"}
	plugin      = []string{"cmd/kubectl-tenure", "internal/plugin"}
	server      = []string{"go.etcd.io", "k8s.io/apiserver/pkg/server", "k8s.io/apiserver/pkg/storage", "pkg/engine", "pkg/registry", "internal/server"}
	clients     = []string{"k8s.io/client-go", "go.etcd.io", "pkg/generated"}
)

// rule forbids the packages in from to reach those in to, directly or through others of this module.
type rule struct {
	name             string
	from, to, except []string
}

func rules() []rule {
	return []rule{
		{name: "pure packages know no cluster", from: pure, to: slices.Concat([]string{"pkg/engine"}, serving, clients), except: pure},
		{name: "validation knows no cluster", from: []string{"internal/validation"}, to: slices.Concat([]string{"pkg/engine"}, serving, clients), except: pure},
		{name: "the model is the ground", from: model, to: []string{"cmd", "internal", "pkg"}, except: append([]string{"pkg/apis"}, model...)},
		{name: "the helpers know no other part of the engine", from: helpers, to: []string{"pkg/engine"}},
		{name: "reading the cluster needs no target", from: cluster, to: target},
		{name: "apply builds on the other target packages", from: under("pkg/engine/internal/target/", "plan", "ledger", "redact", "fields"), to: []string{"pkg/engine/internal/target/apply"}},
		{name: "no test helper is shipped", from: []string{"cmd"}, to: []string{"internal/testing", "pkg/engine/internal/target/apply/applytest"}},
		{name: "only the engine itself imports a reconciler", from: []string{"pkg/engine/internal"}, to: reconcilers},
		{name: "the engine does not serve", from: []string{"pkg/engine"}, to: []string{"pkg/registry", "internal/server", "cmd"}},
		{name: "the registry runs no reconciler", from: []string{"pkg/registry", "pkg/admission"}, to: []string{"pkg/engine"}, except: pure},
		{name: "the plugin links neither etcd nor the server", from: plugin, to: server, except: pure},
		{name: "API types are light", from: []string{"pkg/apis"}, to: []string{""}, except: []string{"pkg/apis", "k8s.io/apimachinery", "k8s.io/api", "k8s.io/utils"}},
		{name: "clients need only the API types", from: []string{"pkg/generated"}, to: []string{"pkg", "internal"}, except: []string{"pkg/apis", "pkg/generated"}},
		{name: "the client that follows names is light", from: []string{"pkg/client"}, to: []string{"pkg", "internal"}, except: []string{"pkg/apis", "pkg/generated", "internal/model/names"}},
		{name: "nothing uses controller-runtime", from: []string{""}, to: []string{"sigs.k8s.io/controller-runtime"}},
	}
}

func TestImportsPointOneWay(t *testing.T) {
	graph := readImports(t)
	for _, r := range rules() {
		t.Run(r.name, func(t *testing.T) {
			checked := 0
			for _, from := range slices.Sorted(maps.Keys(graph)) {
				if !within(from, r.from...) {
					continue
				}
				checked++
				for _, chain := range r.violations(graph, from) {
					t.Error(chain)
				}
			}
			if checked == 0 {
				t.Errorf("no package is under %q", r.from)
			}
		})
	}
}

func TestEveryInternalPackageHasALayer(t *testing.T) {
	layers := slices.Concat(reconcilers, target, cluster, model, helpers, pure, under("internal/", "server", "plugin", "version", "validation", "testing"))
	for pkg := range readImports(t) {
		if within(pkg, "internal", "pkg/engine/internal") && !within(pkg, layers...) {
			t.Errorf("%s is in none of the layers that docs/architecture.md describes", pkg)
		}
	}
}

// The rules stop at this module's edge, and a library could bring etcd in too.
func TestPluginLinksNoEtcd(t *testing.T) {
	linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"cmd/kubectl-tenure").Output()
	if err != nil {
		t.Fatal(err)
	}
	for pkg := range strings.FieldsSeq(string(linked)) {
		if within(pkg, "go.etcd.io") {
			t.Errorf("the plugin links %s", pkg)
		}
	}
}

func TestIndirectImportsAreFound(t *testing.T) {
	graph := map[string][]string{
		"pkg/engine/schedule": {"pkg/engine/expr", "internal/clock"},
		"internal/clock":      {"k8s.io/client-go/rest"},
	}
	want := []string{"pkg/engine/schedule -> internal/clock -> k8s.io/client-go/rest"}
	if got := rules()[0].violations(graph, "pkg/engine/schedule"); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func (r rule) violations(graph map[string][]string, from string) (chains []string) {
	// A reconciler may use its own subpackages.
	own := slices.DeleteFunc(slices.Clone(reconcilers), func(root string) bool { return !within(from, root) })
	seen := map[string]bool{}
	var visit func(pkg, chain string)
	visit = func(pkg, chain string) {
		for _, next := range graph[pkg] {
			if seen[next] {
				continue
			}
			seen[next] = true
			if within(next, r.to...) && !within(next, r.except...) && !within(next, own...) {
				chains = append(chains, chain+" -> "+next)
			} else {
				visit(next, chain+" -> "+next)
			}
		}
	}
	visit(from, from)
	return chains
}

// readImports maps each package to what its non-test files import, less the
// standard library. It reads the files itself, so that a cached result expires with them.
func readImports(t *testing.T) map[string][]string {
	t.Helper()
	graph := map[string][]string{}
	for _, top := range []string{"cmd", "hack", "internal", "pkg"} {
		err := fs.WalkDir(os.DirFS(".."), top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			imports, err := importsOf(path.Join("..", name))
			graph[path.Dir(name)] = append(graph[path.Dir(name)], imports...)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return graph
}

func importsOf(name string) ([]string, error) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
	if err != nil {
		return nil, err
	}
	var imports []string
	for _, spec := range file.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			return nil, err
		}
		if host, _, _ := strings.Cut(imported, "/"); strings.Contains(host, ".") {
			imports = append(imports, strings.TrimPrefix(imported, module))
		}
	}
	return imports, nil
}

func under(prefix string, names ...string) []string {
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names
}

// within treats the empty root as every package.
func within(pkg string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return root == "" || pkg == root || strings.HasPrefix(pkg, root+"/") })
}
