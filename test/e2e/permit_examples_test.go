package e2e

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// requestExample waits for the example's bindings to take effect.
func requestExample(as *fixture, template ref, namespace string, fields ...string) ref {
	as.t.Helper()
	as.admin.With(as.t).WaitReady(template)
	permit := refTo("ResourcePermit", namespace, as.ID)
	as.Eventually(func() error { return createPermit(as, template, permit, fields...) })
	return permit
}

func checkNamespaceAdminExample(f *fixture, template ref) {
	const namespace = "storefront-prod"
	administer := allow("delete", "deployments.apps")
	lead := f.As("${id}-lead", "storefront-leads")
	permit := requestExample(f.As("${id}-dev", "storefront-oncall"), template, namespace, "params: {ticket: OPS-1042}", "duration: 30m")
	lead.WaitPhase(permit, "Requested")
	f.Equal("access before approval", f.Can("${id}-dev", namespace, administer), false)
	approvePermit(lead, permit)
	waitCan(f, "${id}-dev", namespace, administer, true)
	lead.SetPhase(permit, "Expired")
	waitCan(f, "${id}-dev", namespace, administer, false)
}

func checkDebugAccessExample(f *fixture, template ref) {
	const namespace = "storefront-test"
	shell, dev := allow("create", "pods/exec"), f.As("${id}-dev", "storefront-oncall")
	permit := requestExample(dev, template, namespace, "reason: a slow cart")
	waitCan(f, "${id}-dev", namespace, shell, true)
	f.Refused(createPermit(dev, template, refTo("ResourcePermit", namespace, "no-reason")), apierrors.IsForbidden, "condition")
	f.SetPhase(permit, "Expired")
	waitCan(f, "${id}-dev", namespace, shell, false)
}

func checkPickerExample(f *fixture, template ref) {
	const namespace = "payroll-prod"
	analyst := f.As("${id}-analyst", "payroll-analysts")
	permit := requestExample(analyst, template, namespace, "params: {settings: tax-rates}")
	source := analyst.Get(template).Text("spec", "paramSchema", "properties", "settings", "x-capsule-form", "source", "labelSelector")
	f.Equal("options", len(analyst.List("ConfigMap", namespace, source)), 1)

	approvePermit(f.As("${id}-lead", "payroll-leads"), permit)
	waitCan(f, "${id}-analyst", namespace, allow("patch", "configmaps", "tax-rates"), true)
	f.Equal("access to another", f.Can("${id}-analyst", namespace, allow("patch", "configmaps", "kube-root-ca.crt")), false)

	f.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: "${id}", namespace: payroll-prod, labels: {test: "${id}"}}}`)
	unlisted := refTo("ResourcePermit", namespace, f.Name("unlisted"))
	f.Must(createPermit(analyst, template, unlisted, "params: {settings: '${id}'}"))
	f.Equal("reason", f.WaitFailed(unlisted).Condition("Ready").Reason, "TemplateRenderingFailed")
}
