package review

import (
	"cmp"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfigurationPrefix and a hook's resource name its webhook configurations
// and its policy. The shipped ClusterRole must list that name.
const ConfigurationPrefix = "tenure-"

// ProvisionerBinding names the ClusterRoleBinding of the hooks' provisioners.
const ProvisionerBinding = "tenure-namespace-provisioner"

const defaultTimeoutSeconds int32 = 10

// Webhooks are what a hook wants registered. ClientConfig, SideEffects and
// AdmissionReviewVersions are filled in, and the rest defaults as in Kubernetes.
//
// No rule may match the server's own kinds. The server would make that call
// itself, and it has no credentials for webhooks.
type Webhooks struct {
	Validating []registrationv1.ValidatingWebhook
	Mutating   []registrationv1.MutatingWebhook
	// Policy holds the rules that need no call, and may match the server's own
	// kinds. It must have every default filled in. What it fails is denied.
	Policy *registrationv1.ValidatingAdmissionPolicySpec
	// Policies are further policies, each with a name of its own and for few resources. Their bindings get their selectors.
	Policies []Policy
	// Provisioners may create namespaces, for as long as these webhooks are registered.
	Provisioners []rbacv1.Subject
}

// Policy is a ValidatingAdmissionPolicy with one binding.
type Policy struct {
	// Name follows ConfigurationPrefix in the names of both. The shipped ClusterRole must list the result.
	Name string
	// Spec must have every default filled in.
	Spec registrationv1.ValidatingAdmissionPolicySpec
	// OnlyWarn admits what fails the policy, with a warning and an annotation in the audit log.
	OnlyWarn bool
}

// Configurations are webhook configurations with every default filled in, so
// that they equal what the cluster stores.
type Configurations struct {
	Validating []*registrationv1.ValidatingWebhookConfiguration
	Mutating   []*registrationv1.MutatingWebhookConfiguration

	Policies       []*registrationv1.ValidatingAdmissionPolicy
	PolicyBindings []*registrationv1.ValidatingAdmissionPolicyBinding
	Provisioners   []rbacv1.Subject
}

// Configure returns what the hooks want now. A hook with no webhooks of a type
// has no configuration of that type.
func Configure(hooks []Hook) Configurations {
	var all Configurations
	for _, hook := range hooks {
		wanted, metadata := hook.Webhooks(), metav1.ObjectMeta{Name: ConfigurationPrefix + hook.Resource}
		if len(wanted.Validating) > 0 {
			c := (&registrationv1.ValidatingWebhookConfiguration{ObjectMeta: metadata, Webhooks: wanted.Validating}).DeepCopy()
			for i := range c.Webhooks {
				hook.completeValidating(&c.Webhooks[i])
			}
			all.Validating = append(all.Validating, c)
		}
		if len(wanted.Mutating) > 0 {
			c := (&registrationv1.MutatingWebhookConfiguration{ObjectMeta: metadata, Webhooks: wanted.Mutating}).DeepCopy()
			for i := range c.Webhooks {
				hook.completeMutating(&c.Webhooks[i])
			}
			all.Mutating = append(all.Mutating, c)
		}
		if wanted.Policy != nil {
			all.addPolicy(Policy{Name: hook.Resource, Spec: *wanted.Policy})
		}
		for _, policy := range wanted.Policies {
			selectInBinding(all.addPolicy(policy))
		}
		all.Provisioners = append(all.Provisioners, wanted.Provisioners...)
	}
	return all
}

func (c *Configurations) addPolicy(policy Policy) (*registrationv1.ValidatingAdmissionPolicy, *registrationv1.ValidatingAdmissionPolicyBinding) {
	metadata := metav1.ObjectMeta{Name: ConfigurationPrefix + policy.Name}
	actions := []registrationv1.ValidationAction{registrationv1.Deny}
	if policy.OnlyWarn {
		actions = []registrationv1.ValidationAction{registrationv1.Warn, registrationv1.Audit}
	}
	c.Policies = append(c.Policies, &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: metadata, Spec: policy.Spec})
	c.PolicyBindings = append(c.PolicyBindings, &registrationv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metadata,
		Spec:       registrationv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: metadata.Name, ValidationActions: actions},
	})
	return c.Policies[len(c.Policies)-1], c.PolicyBindings[len(c.PolicyBindings)-1]
}

// selectInBinding moves a policy's selectors to its binding. kube-apiserver parses a policy's selectors for every
// write in the cluster, and a binding's only for the resources that its policy names.
func selectInBinding(policy *registrationv1.ValidatingAdmissionPolicy, binding *registrationv1.ValidatingAdmissionPolicyBinding) {
	match := *policy.Spec.MatchConstraints
	binding.Spec.MatchResources = &registrationv1.MatchResources{
		MatchPolicy: match.MatchPolicy, NamespaceSelector: match.NamespaceSelector, ObjectSelector: match.ObjectSelector,
	}
	match.NamespaceSelector, match.ObjectSelector = &metav1.LabelSelector{}, &metav1.LabelSelector{}
	policy.Spec.MatchConstraints = &match
}

func (h Hook) completeValidating(w *registrationv1.ValidatingWebhook) {
	// To this Service and port alone, kube-apiserver sends its own credentials.
	// They are in system:masters, which priority and fairness never queues.
	w.ClientConfig = registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{
		Namespace: metav1.NamespaceDefault, Name: "kubernetes", Port: new(int32(443)), Path: new(h.path()),
	}}
	w.SideEffects = new(registrationv1.SideEffectClassNone)
	if h.SideEffects {
		w.SideEffects = new(registrationv1.SideEffectClassNoneOnDryRun)
	}
	w.AdmissionReviewVersions = []string{reviewKind.Version}
	w.FailurePolicy = cmp.Or(w.FailurePolicy, new(registrationv1.Fail))
	w.MatchPolicy = cmp.Or(w.MatchPolicy, new(registrationv1.Equivalent))
	w.NamespaceSelector = cmp.Or(w.NamespaceSelector, &metav1.LabelSelector{})
	w.ObjectSelector = cmp.Or(w.ObjectSelector, &metav1.LabelSelector{})
	w.TimeoutSeconds = cmp.Or(w.TimeoutSeconds, new(defaultTimeoutSeconds))
	for i := range w.Rules {
		w.Rules[i].Scope = cmp.Or(w.Rules[i].Scope, new(registrationv1.AllScopes))
	}
}

func (h Hook) completeMutating(w *registrationv1.MutatingWebhook) {
	v := registrationv1.ValidatingWebhook{
		Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
		NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, TimeoutSeconds: w.TimeoutSeconds,
	}
	h.completeValidating(&v)
	w.ClientConfig, w.SideEffects, w.AdmissionReviewVersions = v.ClientConfig, v.SideEffects, v.AdmissionReviewVersions
	w.Rules, w.FailurePolicy, w.MatchPolicy = v.Rules, v.FailurePolicy, v.MatchPolicy
	w.NamespaceSelector, w.ObjectSelector, w.TimeoutSeconds = v.NamespaceSelector, v.ObjectSelector, v.TimeoutSeconds
	w.ReinvocationPolicy = cmp.Or(w.ReinvocationPolicy, new(registrationv1.NeverReinvocationPolicy))
}
