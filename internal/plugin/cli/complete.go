package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const completionTimeout = 5 * time.Second

// Names lists a resource's objects, in the user's namespace if it has one. A
// failure gives none, as a shell has no place to show it.
func (e *Env) Names(ctx context.Context, resource schema.GroupVersionResource, scope Scope) []string {
	cluster, err := e.Connect()
	if err != nil {
		return nil
	}
	namespace := metav1.NamespaceNone
	if scope == Namespaced {
		namespace = cluster.Namespace
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := cluster.Metadata.Resource(cluster.ServedResource(resource)).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	var names []string
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

// Scope says whether a resource's objects are in namespaces.
type Scope bool

// The scopes.
const (
	Namespaced  Scope = true
	ClusterWide Scope = false
)

// Completions keeps the candidates that go on from what was typed.
func Completions(candidates []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(slices.Clone(candidates), func(name string) bool { return !strings.HasPrefix(name, typed) }), cobra.ShellCompDirectiveNoFileComp
}

// CompleteNames completes an argument or a flag with the names of objects.
func (e *Env) CompleteNames(resource schema.GroupVersionResource, scope Scope) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return Completions(e.Names(command.Context(), resource, scope), typed)
	}
}

func (e *Env) completeFlags(root *cobra.Command) {
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", e.CompleteNames(corev1.SchemeGroupVersion.WithResource("namespaces"), ClusterWide)))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := e.flags.ToRawKubeConfigLoader().RawConfig() // One that cannot be read has no contexts.
		return Completions(slices.Sorted(maps.Keys(config.Contexts)), typed)
	}))
}
