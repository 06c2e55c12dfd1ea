package tenant

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/internal/model/caller"
	"github.com/tenure-k8s/tenure/internal/validation"
	"github.com/tenure-k8s/tenure/pkg/apis/capsule/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/registry/internal/store"
)

type configuration = v1beta2.CapsuleConfiguration

var configurationsName = v1beta2.SchemeGroupVersion.WithResource("capsuleconfigurations")

func (s *Stores) configurationResource() store.Resource[*configuration] {
	return store.Resource[*configuration]{
		Name:        configurationsName,
		Singular:    "capsuleconfiguration",
		New:         func() *configuration { return &configuration{} },
		NewList:     func() runtime.Object { return &v1beta2.CapsuleConfigurationList{} },
		Strategy:    configurationStrategy{},
		Columns:     configurationColumns(),
		AdmitCreate: onCreate(s.admitConfiguration),
		AdmitUpdate: s.admitConfiguration,
		AdmitDelete: s.admitConfigurationDelete,
	}
}

type configurationStrategy struct{}

func (configurationStrategy) Spec(c *configuration) any                      { return c.Spec }
func (configurationStrategy) CopySpec(dst, src *configuration)               { dst.Spec = src.Spec }
func (configurationStrategy) CopyStatus(dst, src *configuration)             { dst.Status = src.Status }
func (configurationStrategy) Prepare(_ context.Context, _, _ *configuration) {}

func (configurationStrategy) Validate(_ context.Context, c, old *configuration) field.ErrorList {
	return append(validation.Configuration(c), validation.NewlyInvalid(validation.ReadConfiguration, c, old)...)
}

func (configurationStrategy) Warnings(_ context.Context, c *configuration) []string {
	return validation.ConfigurationWarnings(c)
}

// PrepareStatus leaves clients the conditions only.
func (configurationStrategy) PrepareStatus(ctx context.Context, c, old *configuration) {
	if !caller.IsEngine(ctx) {
		c.Status.ObservedGeneration, c.Status.Users, c.Status.Tenants = old.Status.ObservedGeneration, old.Status.Users, old.Status.Tenants
	}
}

func (configurationStrategy) ValidateStatus(c *configuration) field.ErrorList {
	return validation.Conditions(c.Status.Conditions)
}

func configurationColumns() []store.Column[*configuration] {
	return slices.Concat(
		[]store.Column[*configuration]{
			{Name: "Users", Type: "integer", Description: "The number of effective users and groups.",
				Cell: func(c *configuration) any { return int64(len(c.Status.Users)) }},
			{Name: "Tenants", Type: "integer", Description: "The number of Tenants.",
				Cell: func(c *configuration) any { return int64(len(c.Status.Tenants)) }},
		},
		store.HealthColumns(func(c *configuration) []metav1.Condition { return c.Status.Conditions }),
	)
}
