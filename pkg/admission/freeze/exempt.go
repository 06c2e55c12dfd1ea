package freeze

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
)

// Each exemption is written twice: as a match condition, which holds while the
// server is down, and in Go, so that no verdict rests on what is registered.
// Those for a window's patches and for an update that changes nothing are only in Go.

const (
	finalizersField  = "finalizers"
	ownersField      = "ownerReferences"
	annotationsField = "annotations"

	revisionAnnotation = "deployment.kubernetes.io/revision"
)

// bookkeeping are the fields of metadata that an update changes by itself.
var bookkeeping = []string{"managedFields", "resourceVersion", "generation"}

// The namespace controller writes only in terminating namespaces. It is named
// because a match condition cannot see the namespace.
var (
	namespaceController = serviceaccount.MakeUsername(metav1.NamespaceSystem, "namespace-controller")
	garbageCollector    = serviceaccount.MakeUsername(metav1.NamespaceSystem, "generic-garbage-collector")
)

// nodeControllers taint a dead Node, prepare a new one and remove one whose machine has gone. Each has an account
// of its own or that of its manager, as --use-service-account-credentials says.
var nodeControllers = []string{
	user.KubeControllerManager,
	serviceaccount.MakeUsername(metav1.NamespaceSystem, "node-controller"),
	"system:cloud-controller-manager",
	serviceaccount.MakeUsername(metav1.NamespaceSystem, "cloud-controller-manager"),
	serviceaccount.MakeUsername(metav1.NamespaceSystem, "cloud-node-controller"),
}

func (f *freezer) exemptUsers() []string {
	return []string{f.ServerUsername, garbageCollector, namespaceController}
}

// exemptCaller reports whether no window applies to whoever sent a request.
func (f *freezer) exemptCaller(r *request) bool {
	caller := r.UserInfo
	cleansUp := slices.Contains(caller.Extra[marks.EngineExtra], marks.PermitCleanup) &&
		strings.HasPrefix(caller.Username, serviceaccount.ServiceAccountUsernamePrefix) && r.Operation != admissionv1.Create
	return cleansUp || slices.Contains(f.exemptUsers(), caller.Username) || slices.Contains(caller.Groups, user.NodesGroup) ||
		caller.Username == user.KubeControllerManager && r.Operation == admissionv1.Delete ||
		r.Resource.Group == corev1.GroupName && r.Resource.Resource == nodesResource && slices.Contains(nodeControllers, caller.Username)
}

// isHousekeeping reports whether an update only lets a deletion go on.
func (r *request) isHousekeeping() bool {
	if r.Operation != admissionv1.Update {
		return false
	}
	if r.UserInfo.Username == user.KubeControllerManager && r.changesOnly(ownersField) {
		return true
	}
	sent, err := r.metadata()
	if err != nil || sent.before == nil || sent.after == nil || sent.before.Metadata.DeletionTimestamp == "" {
		return false
	}
	added := func(finalizer string) bool { return !slices.Contains(sent.before.Metadata.Finalizers, finalizer) }
	return !slices.ContainsFunc(sent.after.Metadata.Finalizers, added) && r.changesOnly(finalizersField)
}

// changesOnly reports whether an update leaves all but one field of metadata as it was.
func (r *request) changesOnly(field string) bool {
	sent, err := r.payloads()
	return err == nil && sameBut(sent, field)
}

// changesNothing reports whether an update differs from the stored object only in what tools record about it.
func (r *request) changesNothing() bool {
	sent, err := r.payloads()
	if r.Operation != admissionv1.Update || err != nil || sent.before == nil || sent.after == nil || !sameBut(sent, annotationsField) {
		return false
	}
	before, after := (&unstructured.Unstructured{Object: sent.before}).GetAnnotations(), (&unstructured.Unstructured{Object: sent.after}).GetAnnotations()
	delete(before, corev1.LastAppliedConfigAnnotation)
	delete(after, corev1.LastAppliedConfigAnnotation)
	// A manifest that replaces a Deployment lacks its revision. The controller puts that back, and rolls nothing out.
	if _, kept := after[revisionAnnotation]; !kept && r.Resource.Group == appsv1.GroupName && r.Resource.Resource == "deployments" {
		delete(before, revisionAnnotation)
	}
	return maps.Equal(before, after)
}

// sameBut compares two objects, apart from bookkeeping and one more field of metadata.
func sameBut(sent change[map[string]any], field string) bool {
	rest := func(object map[string]any) map[string]any {
		metadata, ok := object["metadata"].(map[string]any)
		if !ok {
			return object
		}
		object, metadata = maps.Clone(object), maps.Clone(metadata)
		maps.DeleteFunc(metadata, func(key string, _ any) bool { return key == field || slices.Contains(bookkeeping, key) })
		object["metadata"] = metadata
		return object
	}
	return reflect.DeepEqual(rest(sent.before), rest(sent.after))
}

// isRestore reports whether the request is a patch by which some window puts an object back. Setting the
// extra takes a cluster-wide right, which a right to the account does not include.
func (f *freezer) isRestore(r *request) bool {
	execution := r.UserInfo.Extra[addons.ExecutionExtra]
	return r.Operation == admissionv1.Update && slices.Contains(execution, marks.WindowRestore) &&
		slices.ContainsFunc(execution, func(uid string) bool { return f.windows.runsAs(types.UID(uid), r.UserInfo.Username) })
}

// isStepOf reports whether the request is one of the window's own patches.
func (r *request) isStepOf(w window) bool {
	account := w.Spec.ServiceAccount
	return account != nil && r.Operation == admissionv1.Update &&
		slices.Contains(r.UserInfo.Extra[addons.ExecutionExtra], string(w.UID)) &&
		serviceaccount.MatchesUsername(account.Namespace, account.Name, r.UserInfo.Username)
}

// exemptions are match conditions that are false for an exempt request.
func (f *freezer) exemptions() []registrationv1.MatchCondition {
	var own []string
	for _, gv := range f.OwnAPIs {
		if served := f.Names.Of(gv).String(); !slices.Contains(own, served) {
			own = append(own, served)
		}
	}
	return []registrationv1.MatchCondition{{
		// The server could not call itself about its own kinds, and an access review is a read.
		Name: "not-exempt-api",
		Expression: fmt.Sprintf(`!(request.resource.group + "/" + request.resource.version in %s || request.resource.group == %q)`,
			celList(own), authorizationv1.GroupName),
	}, {
		Name: "not-exempt-caller",
		Expression: fmt.Sprintf(`!(%s in %s || %q in %s)`,
			celUsername, celList(f.exemptUsers()), user.NodesGroup, celGroups),
	}, {
		Name: "not-node-controller",
		Expression: fmt.Sprintf(`!(request.resource.group == "" && request.resource.resource == %q && %s in %s)`,
			nodesResource, celUsername, celList(nodeControllers)),
	}, {
		Name: "not-permit-cleanup",
		Expression: fmt.Sprintf(`!(%q in request.userInfo.?extra[?%q].orValue([]) && %s.startsWith(%q) && request.operation != "CREATE")`,
			marks.PermitCleanup, marks.EngineExtra, celUsername, serviceaccount.ServiceAccountUsernamePrefix),
	}, {
		Name: "not-garbage-collection",
		Expression: fmt.Sprintf(`!(%s == %q && (request.operation == "DELETE" || request.operation == "UPDATE" && %s))`,
			celUsername, user.KubeControllerManager, celChangesOnly(ownersField)),
	}, {
		Name: "not-finalizer-removal",
		Expression: `!(request.operation == "UPDATE" && has(oldObject.metadata.deletionTimestamp) && ` +
			`object.metadata.?finalizers.orValue([]).all(f, f in oldObject.metadata.?finalizers.orValue([])) && ` +
			celChangesOnly(finalizersField) + `)`,
	}}
}

func celChangesOnly(field string) string {
	return fmt.Sprintf(`object.all(k, k == "metadata" || k in oldObject && object[k] == oldObject[k]) && oldObject.all(k, k in object) && `+
		`object.metadata.all(k, k in %[1]s || k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]) && `+
		`oldObject.metadata.all(k, k in %[1]s || k in object.metadata)`, celList(append([]string{field}, bookkeeping...)))
}

// celList relies on CEL reading Go's escapes.
func celList(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
