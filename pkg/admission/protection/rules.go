package protection

import (
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/model/ownkinds"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// target is marks.TargetValue of the stored object. The request's own fields
// will not do: it has no name when a collection is deleted, and it puts a
// Namespace in itself.
var target = recordedGroup() + ` + "/" + request.kind.kind + "/" +
  oldObject.metadata.?namespace.orValue("") + "/" + oldObject.metadata.name`

// namesItself is true of an object that has marks of ours, or is about to get some. Capsule never names
// the target, and in its copy of one of our objects the annotation names the original.
func namesItself() string {
	return fmt.Sprintf(`[oldObject, object].exists(o, o != null && o.metadata.?annotations[?%q].orValue("") ==
  %s)`, marks.Target, target)
}

// recordedGroup is the request's group, or Capsule's for one of the server's own kinds.
func recordedGroup() string {
	var groups []string
	for _, kind := range ownkinds.All {
		groups = append(groups, fmt.Sprintf("%q: %q", kind.Kind, kind.Group))
	}
	return fmt.Sprintf(`(request.kind.group == %q ? {%s}[?request.kind.kind].orValue(%[1]q) : request.kind.group)`, tenure.GroupName, strings.Join(groups, ", "))
}

// onlyFinalizers compares every field, since the policy does not know the kind.
const onlyFinalizers = `object.metadata.?finalizers.orValue([]) != oldObject.metadata.?finalizers.orValue([]) &&
  object.all(k, k == "metadata" || k in oldObject && object[k] == oldObject[k]) &&
  oldObject.all(k, k in object) &&
  object.metadata.all(k, k in ["finalizers", "managedFields", "resourceVersion"] ||
    k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]) &&
  oldObject.metadata.all(k, k in ["finalizers", "managedFields", "resourceVersion"] || k in object.metadata)`

// variables are evaluated on first use, so a delete never reaches those that
// read the new object.
func (c Config) variables() []admissionv1.Variable {
	return []admissionv1.Variable{
		{Name: "oldLabels", Expression: `oldObject.metadata.?labels.orValue({})`},
		{Name: "oldAnnotations", Expression: `oldObject.metadata.?annotations.orValue({})`},
		{Name: "newLabels", Expression: `object.metadata.?labels.orValue({})`},
		{Name: "newAnnotations", Expression: `object.metadata.?annotations.orValue({})`},
		{Name: "oldMarks", Expression: c.marksIn("variables.oldLabels", "variables.oldAnnotations")},
		{Name: "newMarks", Expression: c.marksIn("variables.newLabels", "variables.newAnnotations")},
		{Name: "protected", Expression: fmt.Sprintf("%s in %s &&\n  %s == %s",
			stored("oldLabels", marks.ProtectedBy), list(c.familyValues()), stored("oldAnnotations", marks.Target), target)},
		{Name: "protector", Expression: fmt.Sprintf(`string(variables.oldAnnotations[?%q].orValue("Tenure"))`, marks.Protector)},
		{Name: "writer", Expression: fmt.Sprintf(`request.userInfo.username in %s.split(",")`, stored("oldAnnotations", marks.Writers))},
		{Name: "namespaceTerminating", Expression: `has(oldObject.metadata.namespace) && has(namespaceObject.metadata.deletionTimestamp)`},
		{Name: "subresourceKeepsMarks", Expression: `request.?subResource.orValue("") != "" && variables.newMarks == variables.oldMarks`},
		{Name: "onlyFinalizers", Expression: onlyFinalizers},
	}
}

func validations() []admissionv1.Validation {
	const marksMessage = "only Tenure may add or change its tracking labels and annotations"
	forbidden := new(metav1.StatusReasonForbidden)
	return []admissionv1.Validation{{
		Expression: `!variables.protected || variables.writer || variables.namespaceTerminating ||
  request.operation == "UPDATE" && (variables.subresourceKeepsMarks || variables.onlyFinalizers)`,
		Reason:            forbidden,
		Message:           "this object is protected by Tenure",
		MessageExpression: `"this object is protected by " + variables.protector + ": make the change there"`,
	}, {
		Expression: `request.operation != "UPDATE" || variables.newMarks.all(m, m in variables.oldMarks)`,
		Reason:     forbidden,
		Message:    marksMessage,
		MessageExpression: fmt.Sprintf(`%q + (variables.protected ? "; this object is protected by " + variables.protector : "")`,
			marksMessage),
	}}
}

// notAppliedByCapsule refuses the field managers of Capsule's replications. Capsule applies before it
// sets its labels, so it would otherwise become an owner of fields in an object that is not protected.
func notAppliedByCapsule() admissionv1.Validation {
	return admissionv1.Validation{
		Expression: `request.operation != "UPDATE" || !has(request.options) || request.options == null ||
  !request.options.?fieldManager.orValue("").matches("^[0-9a-z]{1,13}/[^/]*/[^/]*/.+/$")`,
		Reason:  new(metav1.StatusReasonForbidden),
		Message: "this object is managed by Tenure, so a replication of Capsule's may not write to it",
	}
}

// marksIn lists an object's marks as "key=value", in a fixed order. It looks up
// known keys, so its cost does not grow with the object's other metadata.
func (c Config) marksIn(labels, annotations string) string {
	terms := []string{fmt.Sprintf(`%[1]s.map(k, k in %[2]s, k + "=" + string(%[2]s[k]))`, list(c.annotations()), annotations)}
	for _, l := range c.labels() {
		isMark := fmt.Sprintf("%q in %s", l.key, labels)
		if len(l.values) > 0 {
			isMark += fmt.Sprintf(" && %s[%q] in %s", labels, l.key, list(l.values))
		}
		terms = append(terms, fmt.Sprintf(`(%s ? [%q + string(%s[%q])] : [])`, isMark, l.key+"=", labels, l.key))
	}
	return strings.Join(terms, " +\n  ")
}

// stored reads a key of a map variable, or "" if it is not there.
func stored(variable, key string) string {
	return fmt.Sprintf(`string(variables.%s[?%q].orValue(""))`, variable, key)
}

// list writes a CEL list of strings. CEL reads Go's escapes.
func list(values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = strconv.Quote(value)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
