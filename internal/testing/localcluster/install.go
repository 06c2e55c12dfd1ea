package localcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

var applyOptions = metav1.ApplyOptions{FieldManager: "localcluster", Force: true}

// podKinds run the server in a real cluster. Here a local process does.
var podKinds = []string{"Deployment", "StatefulSet", "PersistentVolumeClaim", "PodDisruptionBudget", "Service"}

// Install applies the shipped manifests, with a Service that leads to this machine.
func (c *Cluster) Install(ctx context.Context) error {
	objects, err := readManifests(filepath.Join(c.opts.Root, "artifacts", "manifests"))
	if err != nil {
		return err
	}
	config, err := c.Config()
	if err != nil {
		return err
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	resources, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	for _, object := range objects {
		if strings.HasPrefix(object.GetName(), "capsule-") && leftToCapsule(ctx, resources, object.GetName()) {
			continue
		}
		if err := apply(ctx, resources, mapper, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
	return c.RouteService(ctx)
}

// leftToCapsule reports whether the chart would leave out a role of tenancy: Capsule has the Tenants, or made the role.
func leftToCapsule(ctx context.Context, client dynamic.Interface, role string) bool {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	if _, err := client.Resource(crds).Get(ctx, "tenants.capsule.clastix.io", metav1.GetOptions{}); err == nil {
		return true
	}
	live, err := client.Resource(rbacv1.SchemeGroupVersion.WithResource("clusterroles")).Get(ctx, role, metav1.GetOptions{})
	return err == nil && live.GetLabels()["app.kubernetes.io/name"] != name
}

// RouteService makes the server's Service lead to this machine.
func (c *Cluster) RouteService(ctx context.Context) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	service := corev1apply.Service(name, Namespace).
		WithSpec(corev1apply.ServiceSpec().WithType("ExternalName").WithExternalName("localhost"))
	if _, err := client.CoreV1().Services(Namespace).Apply(ctx, service, applyOptions); err != nil {
		return fmt.Errorf("apply Service %s: %w", name, err)
	}
	return nil
}

// StartTenureAsPod is StartTenure with a container's arguments. Only the data
// folder, the address and the source of the account's token are replaced.
func (c *Cluster) StartTenureAsPod(ctx context.Context, args []string) error {
	local, err := c.prepareTenure(ctx)
	if err != nil {
		return err
	}
	// A pod learns how to authenticate callers from the cluster.
	local = slices.DeleteFunc(local, func(flag string) bool { return slices.Contains(c.authenticationFlags(), flag) })
	if err := c.tenure.start(c.opts.Binary, slices.Concat(args, local, []string{c.tenure.marker})...); err != nil {
		return err
	}
	return c.awaitTenure(ctx)
}

func apply(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	_, err = client.Resource(mapping.Resource).Namespace(object.GetNamespace()).Apply(ctx, object.GetName(), object, applyOptions)
	return err
}

// readManifests returns what a local cluster needs from a folder, Namespaces first.
func readManifests(dir string) ([]*unstructured.Unstructured, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("read the shipped manifests: %w", err)
	}
	var namespaces, rest []*unstructured.Unstructured
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), ".yaml") || entry.Name() == "kustomization.yaml" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		objects, err := Decode(data)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", entry.Name(), err)
		}
		for _, object := range objects {
			if object.GetKind() == "Namespace" {
				namespaces = append(namespaces, object)
			} else if !slices.Contains(podKinds, object.GetKind()) {
				rest = append(rest, object)
			}
		}
	}
	return append(namespaces, rest...), nil
}

// Decode splits a YAML stream into objects, leaving out empty documents.
func Decode(data []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(data))
	for {
		var object *unstructured.Unstructured
		switch err := decoder.Decode(&object); {
		case errors.Is(err, io.EOF):
			return objects, nil
		case err != nil:
			return nil, err
		case object != nil:
			objects = append(objects, object)
		}
	}
}
