package validation

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
)

const (
	// maxRegexBytes bounds an expression that admission runs for every request.
	maxRegexBytes = 4096
	// maxRuleEntries bounds the lists whose entries cost work in each namespace.
	maxRuleEntries = 64

	// quotaAnnotationPrefix starts the annotations with which Capsule limits the number of custom resources.
	quotaAnnotationPrefix = "quota.resources.capsule.clastix.io/"
)

// ReadTenant returns a copy of the Tenant whose rules are all valid and in their Go fields, and says what is
// left out. A stored Tenant may hold any value in those fields, so whatever enforces one must use this copy.
func ReadTenant(t *v1beta2.Tenant) (*v1beta2.Tenant, Findings) {
	var f Findings
	survey[v1beta2.TenantSpec](&f, t.Spec, specPath)
	for key := range t.Annotations {
		if strings.HasPrefix(key, quotaAnnotationPrefix) {
			f.Ignored = append(f.Ignored, field.NewPath("metadata", "annotations").Key(key).String())
		}
	}
	t = &v1beta2.Tenant{TypeMeta: t.TypeMeta, ObjectMeta: t.ObjectMeta, Spec: *t.Spec.DeepCopy(), Status: t.Status}
	spec, s := &t.Spec, section{&f, specPath, t.Spec.Unknown, true}
	read(s, "nodeSelector", &spec.NodeSelector, metav1validation.ValidateLabels)
	read(s, "resourceQuotas", &spec.ResourceQuotas, f.resourceQuotas)
	read(s, "limitRanges", &spec.LimitRanges, func(o *v1beta2.ObjectSpecs, path *field.Path) field.ErrorList {
		return specs(&f, o.Items, path, limitRange)
	})
	read(s, "networkPolicies", &spec.NetworkPolicies, func(o *v1beta2.ObjectSpecs, path *field.Path) field.ErrorList {
		return specs(&f, o.Items, path, networkPolicy)
	})
	read(s, "containerRegistries", &spec.ContainerRegistries, allowedList)
	read(s, "imagePullPolicies", &spec.ImagePullPolicies, pullPolicies)
	read(s, "priorityClasses", &spec.PriorityClasses, defaultedClasses)
	read(s, "runtimeClasses", &spec.RuntimeClasses, defaultedClasses)
	read(s, "storageClasses", &spec.StorageClasses, defaultedClasses)
	read(s, "deviceClasses", &spec.DeviceClasses, allowedClasses)
	read(s, "podOptions", &spec.PodOptions, func(o *v1beta2.PodOptions, path *field.Path) field.ErrorList {
		return additionalMetadata(o.AdditionalMetadata, path.Child("additionalMetadata"))
	})
	read(s, "serviceOptions", &spec.ServiceOptions, serviceOptions)
	read(s, "ingressOptions", &spec.IngressOptions, ingressOptions)
	read(s, "gatewayOptions", &spec.GatewayOptions, func(o *v1beta2.GatewayOptions, path *field.Path) field.ErrorList {
		return defaultedClasses(o.AllowedClasses, path.Child("allowedClasses"))
	})
	f.readNamespaceOptions(&spec.NamespaceOptions)
	for i := range spec.Owners {
		o := &spec.Owners[i]
		readBindingMetadata(section{&f, specPath.Child("owners").Index(i), o.Unknown, false}, &o.Labels, &o.Annotations)
	}
	for i := range spec.AdditionalRoleBindings {
		b := &spec.AdditionalRoleBindings[i]
		readBindingMetadata(section{&f, specPath.Child("additionalRoleBindings").Index(i), b.Unknown, false}, &b.Labels, &b.Annotations)
	}
	return t, f
}

// ReadConfiguration is to a CapsuleConfiguration what ReadTenant is to a Tenant.
func ReadConfiguration(c *v1beta2.CapsuleConfiguration) (*v1beta2.CapsuleConfiguration, Findings) {
	var f Findings
	survey[v1beta2.CapsuleConfigurationSpec](&f, c.Spec, specPath)
	c = c.DeepCopy()
	read(section{&f, specPath, c.Spec.Unknown, false}, "impersonation", &c.Spec.Impersonation, impersonation)
	return c, f
}

func impersonation(i *v1beta2.Impersonation, path *field.Path) (errs field.ErrorList) {
	if i.GlobalDefaultServiceAccount != "" || i.GlobalDefaultServiceAccountNamespace != "" {
		errs = append(required(i.GlobalDefaultServiceAccount, path.Child("globalDefaultServiceAccount"), content.IsDNS1123Subdomain),
			required(i.GlobalDefaultServiceAccountNamespace, path.Child("globalDefaultServiceAccountNamespace"), content.IsDNS1123Label)...)
	}
	return append(errs, optionalName(i.TenantDefaultServiceAccount, path.Child("tenantDefaultServiceAccount"))...)
}

func (f *Findings) readNamespaceOptions(o *v1beta2.NamespaceOptions) {
	s := section{f, specPath.Child("namespaceOptions"), o.Unknown, true}
	read(s, "additionalMetadata", &o.AdditionalMetadata, namespaceMetadata)
	read(s, "additionalMetadataList", &o.AdditionalMetadataList, func(list []v1beta2.SelectedMetadata, path *field.Path) field.ErrorList {
		return each(list, maxRuleEntries, path, func(m *v1beta2.SelectedMetadata, path *field.Path) field.ErrorList {
			return append(Selector(m.NamespaceSelector, path.Child("namespaceSelector")), namespaceMetadata(&m.AdditionalMetadata, path)...)
		})
	})
	read(s, "requiredMetadata", &o.RequiredMetadata, func(m *v1beta2.RequiredMetadata, path *field.Path) field.ErrorList {
		return append(requiredValues(m.Labels, path.Child("labels")), requiredValues(m.Annotations, path.Child("annotations"))...)
	})
	read(s, "forbiddenLabels", &o.ForbiddenLabels, forbiddenList)
	read(s, "forbiddenAnnotations", &o.ForbiddenAnnotations, forbiddenList)
	read(s, "managedMetadataOnly", &o.ManagedMetadataOnly, func(*bool, *field.Path) field.ErrorList { return nil })
}

func readBindingMetadata(s section, labels, annotations *map[string]string) {
	read(s, "labels", labels, metav1validation.ValidateLabels)
	read(s, "annotations", annotations, apivalidation.ValidateAnnotations)
}

func additionalMetadata(m *v1beta2.AdditionalMetadata, path *field.Path) field.ErrorList {
	if m == nil {
		return nil
	}
	return append(metav1validation.ValidateLabels(m.Labels, path.Child("labels")), apivalidation.ValidateAnnotations(m.Annotations, path.Child("annotations"))...)
}

func requiredValues(expressions map[string]string, path *field.Path) (errs field.ErrorList) {
	if len(expressions) > maxRuleEntries {
		return field.ErrorList{field.TooMany(path, len(expressions), maxRuleEntries)}
	}
	for _, key := range slices.Sorted(maps.Keys(expressions)) {
		errs = slices.Concat(errs, invalid(key, path, content.IsLabelKey(key)), regex(expressions[key], path.Key(key)))
	}
	return errs
}

func regex(expression string, path *field.Path) field.ErrorList {
	if len(expression) > maxRegexBytes {
		return field.ErrorList{field.TooLong(path, "", maxRegexBytes)}
	}
	if _, err := regexp.Compile(expression); err != nil {
		return field.ErrorList{field.Invalid(path, expression, err.Error())}
	}
	return nil
}

// word validates one entry of a list of names, keys or hosts.
func word(value *string, path *field.Path) field.ErrorList {
	return required(*value, path, func(value string) []string {
		if len(value) > 320 || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || r == ',' }) {
			return []string{"must be one value of at most 320 ASCII characters, without spaces or commas"}
		}
		return nil
	})
}

func optionalName(name string, path *field.Path) field.ErrorList {
	if name == "" {
		return nil
	}
	return invalid(name, path, content.IsDNS1123Subdomain(name))
}

func forbiddenList(l *v1beta2.ForbiddenList, path *field.Path) field.ErrorList {
	if l == nil {
		return nil
	}
	return append(each(l.Denied, maxTenantEntries, path.Child("denied"), word), regex(l.DeniedRegex, path.Child("deniedRegex"))...)
}

func allowedList(l *v1beta2.AllowedList, path *field.Path) field.ErrorList {
	if l == nil {
		return nil
	}
	return append(each(l.Allowed, maxTenantEntries, path.Child("allowed"), word), regex(l.AllowedRegex, path.Child("allowedRegex"))...)
}

func allowedClasses(c *v1beta2.AllowedClasses, path *field.Path) field.ErrorList {
	return append(allowedList(&c.AllowedList, path), Selector(&metav1.LabelSelector{MatchLabels: c.MatchLabels, MatchExpressions: c.MatchExpressions}, path)...)
}

func defaultedClasses(c *v1beta2.DefaultedClasses, path *field.Path) field.ErrorList {
	if c == nil {
		return nil
	}
	return append(allowedClasses(&c.AllowedClasses, path), optionalName(c.Default, path.Child("default"))...)
}

func pullPolicies(policies []string, path *field.Path) field.ErrorList {
	return each(policies, maxRuleEntries, path, func(policy *string, path *field.Path) field.ErrorList {
		return oneOf(corev1.PullPolicy(*policy), path, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	})
}

func serviceOptions(o *v1beta2.ServiceOptions, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		additionalMetadata(o.AdditionalMetadata, path.Child("additionalMetadata")),
		forbiddenList(o.ForbiddenLabels, path.Child("forbiddenLabels")),
		forbiddenList(o.ForbiddenAnnotations, path.Child("forbiddenAnnotations")),
	)
	if o.ExternalIPs != nil {
		errs = append(errs, each(o.ExternalIPs.Allowed, maxTenantEntries, path.Child("externalIPs", "allowed"), addressOrRange)...)
	}
	return errs
}

func addressOrRange(value *string, path *field.Path) field.ErrorList {
	if _, err := netip.ParsePrefix(*value); err == nil {
		return nil
	}
	if address, err := netip.ParseAddr(*value); err == nil && address.Zone() == "" {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *value, "must be an IP address or a CIDR range, such as 192.0.2.0/24")}
}

func ingressOptions(o *v1beta2.IngressOptions, path *field.Path) field.ErrorList {
	errs := append(defaultedClasses(o.AllowedClasses, path.Child("allowedClasses")), allowedList(o.AllowedHostnames, path.Child("allowedHostnames"))...)
	if o.HostnameCollisionScope != "" {
		errs = append(errs, oneOf(o.HostnameCollisionScope, path.Child("hostnameCollisionScope"),
			v1beta2.CollisionsInCluster, v1beta2.CollisionsInTenant, v1beta2.CollisionsInNamespace, v1beta2.CollisionsDisabled)...)
	}
	return errs
}

// specs validates raw items that should each be a T. It finds the common slips, and leaves the rest to
// kube-apiserver.
func specs[T any](f *Findings, items []runtime.RawExtension, parent *field.Path, validate func(*T, *field.Path) field.ErrorList) field.ErrorList {
	return each(items, maxRuleEntries, parent.Child("items"), func(item *runtime.RawExtension, path *field.Path) field.ErrorList {
		if item.Raw == nil {
			return field.ErrorList{field.Required(path, "")}
		}
		var spec T
		if errs := decode(item.Raw, &spec, path); len(errs) > 0 {
			return errs
		}
		var inItem Findings
		survey[T](&inItem, item, path)
		f.UnknownInItems = append(f.UnknownInItems, inItem.Unknown...)
		return validate(&spec, path)
	})
}

func (f *Findings) resourceQuotas(q *v1beta2.ResourceQuotas, path *field.Path) (errs field.ErrorList) {
	if q.Scope != "" {
		errs = oneOf(q.Scope, path.Child("scope"), v1beta2.QuotaPerTenant, v1beta2.QuotaPerNamespace)
	}
	return append(errs, specs(f, q.Items, path, func(spec *corev1.ResourceQuotaSpec, path *field.Path) (errs field.ErrorList) {
		for _, name := range slices.Sorted(maps.Keys(spec.Hard)) {
			if amount := spec.Hard[name]; amount.Sign() < 0 {
				errs = append(errs, field.Invalid(path.Child("hard").Key(string(name)), amount.String(), "must not be negative"))
			}
		}
		return errs
	})...)
}

func limitRange(spec *corev1.LimitRangeSpec, path *field.Path) field.ErrorList {
	return each(spec.Limits, maxRuleEntries, path.Child("limits"), func(limit *corev1.LimitRangeItem, path *field.Path) field.ErrorList {
		return oneOf(limit.Type, path.Child("type"), corev1.LimitTypePod, corev1.LimitTypeContainer, corev1.LimitTypePersistentVolumeClaim)
	})
}

func networkPolicy(spec *networkingv1.NetworkPolicySpec, path *field.Path) field.ErrorList {
	return append(Selector(&spec.PodSelector, path.Child("podSelector")),
		each(spec.PolicyTypes, 2, path.Child("policyTypes"), func(t *networkingv1.PolicyType, path *field.Path) field.ErrorList {
			return oneOf(*t, path, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
		})...)
}
