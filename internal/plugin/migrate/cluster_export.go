package migrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	capsule "github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	exportFormat = 1

	tenantKind        = "Tenant"
	ownerKind         = "TenantOwner"
	configurationKind = "CapsuleConfiguration"

	// The RoleBindings that Capsule keeps for a Tenant have this label. In recent releases they also have the prefix.
	capsuleBindingLabel  = "capsule.clastix.io/role-binding"
	capsuleBindingPrefix = "capsule:managed:"
)

var (
	replicationKinds = []string{capsule.GlobalTenantResourceKind, capsule.TenantResourceKind}
	crds             = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// export is the file of a migration. Once Capsule's CRDs are gone, it is the only record of their objects.
type export struct {
	Format int `json:"format"`
	// Cluster is the UID of the namespace kube-system.
	Cluster types.UID `json:"cluster"`
	// Seal is also in the cluster's record, from just before the first CRD is deleted.
	Seal string `json:"seal,omitempty"`
	// Definitions holds the UID of each kind's CRD.
	Definitions map[string]types.UID         `json:"definitions"`
	Objects     []*unstructured.Unstructured `json:"objects"`
	// Deleted holds the objects that somebody deleted after they were saved, and those of a CRD that came back.
	// They are not imported.
	Deleted []*unstructured.Unstructured `json:"deleted,omitempty"`
	// Bindings are the RoleBindings that Capsule kept for its Tenants.
	Bindings []bindingReference `json:"bindings,omitempty"`
	// Members maps a namespace to the UID of the Tenant that owned it. A Tenant's status may lack the newest.
	Members map[string]types.UID `json:"members,omitempty"`
	// Imported holds the old UIDs of what has been imported, so that another run undoes no later change.
	Imported []types.UID `json:"imported,omitempty"`
	Finished bool        `json:"finished,omitempty"`
}

type bindingReference struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// loadExport returns an empty export if there is no file. It refuses any other file, which saving would destroy.
func loadExport(path string) (*export, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &export{Format: exportFormat, Definitions: map[string]types.UID{}}, nil
	} else if err != nil {
		return nil, err
	}
	var e export
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("%s is not an export: %w", path, err)
	}
	if e.Format != exportFormat || e.Cluster == "" || e.Definitions == nil || slices.Contains(e.Objects, nil) {
		return nil, fmt.Errorf("%s is not an export of format %d: name another file with --export", path, exportFormat)
	}
	return &e, nil
}

// write replaces the file in one step, so that a crash leaves the old one or the new one whole.
func (e *export) write(path string) error {
	data, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return err
	}
	// Only its owner can read a temporary file. Replications may hold Secrets.
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("save the export: %w", err)
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("save the export: %w", errors.Join(err, os.Remove(file.Name())))
	}
	// Not every system can sync a folder.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close())
	}
	return nil
}

func (e *export) of(kinds ...string) []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(e.Objects), func(o *unstructured.Unstructured) bool { return !slices.Contains(kinds, o.GetKind()) })
}

// update replaces the objects of a kind with all those that its CRD holds now. It loses none.
func (e *export) update(kind string, live []unstructured.Unstructured) {
	present := map[types.UID]bool{}
	former := e.of(kind)
	e.Objects = slices.DeleteFunc(e.Objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind })
	for i := range live {
		live[i].SetManagedFields(nil)
		e.Objects, present[live[i].GetUID()] = append(e.Objects, &live[i]), true
	}
	e.Deleted = append(e.Deleted, slices.DeleteFunc(former, func(o *unstructured.Unstructured) bool { return present[o.GetUID()] })...)
}

// setAside saves objects that are not to be imported.
func (e *export) setAside(objects []unstructured.Unstructured) {
	for i := range objects {
		objects[i].SetManagedFields(nil)
		e.Deleted = append(slices.DeleteFunc(e.Deleted, func(o *unstructured.Unstructured) bool { return o.GetUID() == objects[i].GetUID() }), &objects[i])
	}
}

// cameBack reports whether a CRD has replaced the one whose objects were saved.
func (e *export) cameBack(d definition) bool {
	return e.Definitions[d.kind] != "" && e.Definitions[d.kind] != d.uid
}

// definition is one of Capsule's CRDs.
type definition struct {
	kind     string
	resource schema.GroupVersionResource
	uid      types.UID
	deleting bool
}

func (d definition) name() string { return d.resource.GroupResource().String() }

// definitions returns the CRDs that Tenure's API would hide, with that of Tenants first. Those of
// capsule-proxy have the same group and another version.
func (t *takeover) definitions(ctx context.Context) (found []definition, err error) {
	all, err := t.Metadata.Resource(crds).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the CRDs: %w", err)
	}
	for _, item := range all.Items {
		resource, group, _ := strings.Cut(item.Name, ".")
		if group != capsule.GroupName {
			continue
		}
		crd, err := side{ResourceInterface: t.Dynamic.Resource(crds)}.find(ctx, item.Name)
		if err != nil {
			return nil, fmt.Errorf("read the CRD %s: %w", item.Name, err)
		} else if crd == nil {
			continue
		}
		versions, _ := specOf(crd)["versions"].([]any)
		if !slices.ContainsFunc(versions, func(version any) bool {
			fields, _ := version.(map[string]any)
			return fields["name"] == capsule.SchemeGroupVersion.Version && fields["served"] == true
		}) {
			continue
		}
		d := definition{resource: capsule.SchemeGroupVersion.WithResource(resource), uid: crd.GetUID(), deleting: crd.GetDeletionTimestamp() != nil}
		d.kind, _, _ = unstructured.NestedString(crd.Object, "spec", "names", "kind")
		if found = append(found, d); d.kind == tenantKind {
			slices.Reverse(found)
		}
	}
	return found, nil
}

// refresh brings the export in memory up to date, and returns the CRDs that are left. What it has of a kind
// stays as it is once that kind's CRD is being deleted.
func (t *takeover) refresh(ctx context.Context) ([]definition, error) {
	e := t.export
	system, err := t.Kube.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("identify the cluster: %w", err)
	}
	if e.Cluster != "" && e.Cluster != system.UID {
		return nil, fmt.Errorf("%s is the export of another cluster: name another file with --export", t.path)
	}
	e.Cluster = system.UID
	before, err := t.definitions(ctx)
	if err != nil {
		return nil, err
	}
	lists := map[types.UID]*unstructured.UnstructuredList{}
	for _, d := range before {
		switch {
		case e.cameBack(d) && !t.sealed:
			return nil, fmt.Errorf("the CRD %s has been installed again since %s was saved: start anew with another --export", d.name(), t.path)
		case d.deleting && e.Definitions[d.kind] == "":
			return nil, fmt.Errorf("the CRD %s is being deleted, and %s does not hold its objects: name the right file with --export", d.name(), t.path)
		case !d.deleting:
			if lists[d.uid], err = t.Dynamic.Resource(d.resource).List(ctx, metav1.ListOptions{}); err != nil {
				return nil, fmt.Errorf("list %s: %w", d.name(), err)
			}
		}
	}
	// A list is complete only if its CRD was still whole afterwards.
	after, err := t.definitions(ctx)
	if err != nil {
		return nil, err
	}
	for _, d := range after {
		switch list := lists[d.uid]; {
		case list == nil || d.deleting:
		case e.cameBack(d):
			e.setAside(list.Items)
		default:
			e.Definitions[d.kind] = d.uid
			e.update(d.kind, list.Items)
		}
	}
	if len(after) == 0 {
		return nil, nil
	}
	if e.Definitions[tenantKind] == "" {
		return nil, fmt.Errorf("the CRD of Tenants is gone, and %s does not hold them: name the right file with --export", t.path)
	}
	return after, errors.Join(t.noteMembers(ctx), t.noteBindings(ctx))
}

func (t *takeover) noteMembers(ctx context.Context) error {
	if t.sealed {
		return nil // An owner reference could only be to a Tenant that was applied again.
	}
	list, err := t.Kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: capsule.TenantLabel})
	if err != nil {
		return fmt.Errorf("list the Tenants' namespaces: %w", err)
	}
	if t.export.Members == nil {
		t.export.Members = map[string]types.UID{}
	}
	for _, namespace := range list.Items {
		for _, owner := range namespace.OwnerReferences {
			if owner.Kind == tenantKind && t.export.defines(owner) {
				t.export.Members[namespace.Name] = owner.UID
			}
		}
	}
	return nil
}

// noteBindings must run before the owner references go, since only those identify the bindings of older releases.
func (t *takeover) noteBindings(ctx context.Context) error {
	list, err := t.Kube.RbacV1().RoleBindings(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: capsuleBindingLabel})
	if err != nil {
		return fmt.Errorf("list Capsule's RoleBindings: %w", err)
	}
	noted := sets.New(t.export.Bindings...)
	for _, binding := range list.Items {
		reference := bindingReference{binding.Namespace, binding.Name, binding.UID}
		capsules := strings.HasPrefix(binding.Name, capsuleBindingPrefix) || slices.ContainsFunc(binding.OwnerReferences, t.export.defines)
		if capsules && !noted.Has(reference) {
			t.export.Bindings = append(t.export.Bindings, reference)
		}
	}
	return nil
}

// defines reports whether an owner is of one of the kinds that go with Capsule's CRDs.
func (e *export) defines(owner metav1.OwnerReference) bool {
	return strings.HasPrefix(owner.APIVersion, capsule.GroupName+"/") && e.Definitions[owner.Kind] != ""
}

func (t *takeover) save(ctx context.Context) error {
	if _, err := t.refresh(ctx); err != nil {
		return err
	}
	return t.export.write(t.path)
}

func describe(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
}
