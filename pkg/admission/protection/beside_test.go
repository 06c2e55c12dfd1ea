package protection

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/tenure-k8s/tenure/internal/model/marks"
	"github.com/tenure-k8s/tenure/internal/testing/policytest"
)

func TestBesideCapsuleOnlyOurObjectsAreGuarded(t *testing.T) {
	policy := Config{Families: []marks.Family{marks.Replications}, BesideCapsule: true}.Policy()
	capsules := marks.ReplicationManager(marks.ReplicationPrefix("", "a"), "web", "shop", "replica")
	note := func(target string, labels ...string) runtime.Object {
		meta := metav1.ObjectMeta{Namespace: "web", Name: "note", Labels: map[string]string{}}
		if target != "" {
			meta.Annotations = map[string]string{marks.Target: "/ConfigMap/web/" + target}
		}
		for i := 0; i < len(labels); i += 2 {
			meta.Labels[labels[i]] = labels[i+1]
		}
		return &corev1.ConfigMap{ObjectMeta: meta}
	}
	for name, c := range map[string]struct {
		before, after runtime.Object
		manager       string
		refused       bool
	}{
		"Capsule marks its copy":         {note(""), note("", marks.CreatedBy, "replications", marks.LegacyCreatedBy, "0"), "", false},
		"Capsule deletes its copy":       {note("", marks.CreatedBy, "replications"), nil, "", false},
		"Capsule marks its copy of ours": {note("source", marks.CreatedBy, "resources"), note("source", marks.CreatedBy, "replications"), "", false},
		"Capsule adopts ours":            {note("note", marks.ManagedBy, "resources"), note("note", marks.ManagedBy, "replications"), "", true},
		"somebody adds our marks":        {note("", marks.ManagedBy, "resources"), note("note", marks.ManagedBy, "resources"), "", true},
		"Capsule applies to its copy":    {note("", marks.CreatedBy, "replications"), note("", marks.CreatedBy, "replications"), capsules, false},
		"Capsule applies to ours":        {note("note", marks.ManagedBy, "resources"), note("note", marks.ManagedBy, "resources"), capsules, true},
		"somebody else applies to ours":  {note("note", marks.ManagedBy, "resources"), note("note", marks.ManagedBy, "resources"), "team/a/b/c", false},
		"somebody deletes ours":          {note("note", marks.ProtectedBy, "resources"), nil, "", true},
	} {
		kind, operation := corev1.SchemeGroupVersion.WithKind("ConfigMap"), admission.Update
		if c.after == nil {
			operation = admission.Delete
		}
		refusals := policytest.Refusals(t, &policy.Spec, &admission.VersionedAttributes{
			Attributes: admission.NewAttributesRecord(c.after, c.before, kind, "web", "note", corev1.SchemeGroupVersion.WithResource("configmaps"),
				"", operation, &metav1.UpdateOptions{FieldManager: c.manager}, false, &user.DefaultInfo{Name: "capsule"}),
			VersionedKind: kind, VersionedObject: admission.NewLazyObject(c.after), VersionedOldObject: admission.NewLazyObject(c.before),
		}, &corev1.Namespace{}, nil)
		if refused := len(refusals) > 0; refused != c.refused {
			t.Errorf("%s: refusals are %q, want refused to be %t", name, refusals, c.refused)
		}
	}
}
