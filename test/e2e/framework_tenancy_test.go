package e2e

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owner acts as the owner that Tenant gave ${id}-suffix, in the group that makes them a user.
func (f *fixture) Owner(suffix string) *fixture {
	f.t.Helper()
	return f.As(f.Name(suffix)+"-owner", "projectcapsule.dev")
}

// TryCreateNamespace makes a namespace that has only the given "key=value" labels.
func (f *fixture) TryCreateNamespace(name string, labels ...string) error {
	_, err := f.Client.CoreV1().Namespaces().Create(f.Ctx(), f.labelledNamespace(name, labels), metav1.CreateOptions{FieldManager: fieldManager})
	return err
}

// WaitMayCreateNamespace waits until RBAC and admission would let a namespace through.
func (f *fixture) WaitMayCreateNamespace(name string) {
	f.t.Helper()
	f.Eventually(func() error {
		_, err := f.Client.CoreV1().Namespaces().Create(f.Ctx(), f.labelledNamespace(name, nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}

func (f *fixture) labelledNamespace(name string, labels []string) *corev1.Namespace {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Expand(name)}}
	for _, label := range labels {
		key, value, _ := strings.Cut(f.Expand(label), "=")
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, key, value)
	}
	return namespace
}
