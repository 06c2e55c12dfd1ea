package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tenure-k8s/tenure/internal/model/names"
	"github.com/tenure-k8s/tenure/internal/server/registration"
	"github.com/tenure-k8s/tenure/pkg/admission/review"
	tenure "github.com/tenure-k8s/tenure/pkg/apis/tenure/v1"
)

// choice is whose name an API has.
type choice string

const (
	capsuleName choice = "capsule"
	tenureName  choice = "tenure"
)

// choices holds the choice of each API that has one, by api.name.
type choices map[string]choice

func (c choices) addFlag(fs *pflag.FlagSet, a api) {
	usage := fmt.Sprintf("The `name` under which %s are served: capsule for %s, or tenure for %s. The choice is stored. "+
		"By default it stays as stored, and a first start takes Capsule's name if that is free.", a.name, a.groupVersion, tenure.SchemeGroupVersion)
	fs.Func(a.name+"-name", usage, func(value string) error {
		if !slices.Contains([]choice{"", capsuleName, tenureName}, choice(value)) {
			return errors.New("must be capsule or tenure")
		}
		c[a.name] = choice(value)
		return nil
	})
}

// contradicts reports whether the two give some API different names.
func (c choices) contradicts(other choices) bool {
	for api, chosen := range c {
		if chosen != "" && other[api] != "" && other[api] != chosen {
			return true
		}
	}
	return false
}

// own leaves out the APIs that are switched off.
func (l apiList) own(chosen choices) names.Own {
	var own []string
	for _, a := range l {
		if chosen[a.name] == tenureName {
			own = append(own, a.name)
		}
	}
	return names.Parse(strings.Join(own, ","))
}

// holderFunc says who has a group version in the cluster.
type holderFunc func(context.Context, schema.GroupVersion) (registration.Holder, error)

// choose gives each API of the list a name. An API that is switched off keeps its stored choice, or stays without one.
func (l apiList) choose(ctx context.Context, flags choices, stored storedNames, holderOf holderFunc) (choices, error) {
	chosen := choices{}
	for _, a := range apis {
		name := cmp.Or(flags[a.name], stored.choices[a.name])
		if name == "" && a.kinds != "" && l.has(a.groupVersion) {
			var err error
			if name, err = firstName(ctx, a, stored, holderOf); err != nil {
				return nil, err
			}
		}
		if name != "" {
			chosen[a.name] = name
		}
	}
	return chosen, nil
}

// firstName chooses for an API that has no stored name. What is registered stands, so a lost store changes no name.
func firstName(ctx context.Context, a api, stored storedNames, holderOf holderFunc) (choice, error) {
	ours, err := holderOf(ctx, tenure.SchemeGroupVersion)
	if err != nil {
		return "", err
	}
	if ours.Ours != nil && names.Parse(ours.Ours.Annotations[names.Annotation]).Of(a.groupVersion) != a.groupVersion {
		return tenureName, nil
	}
	capsules, err := holderOf(ctx, a.groupVersion)
	if capsules.Other() && !stored.predatesNames {
		return tenureName, err
	}
	return capsuleName, err
}

// registrations says which APIServices the list needs under these names. The review API is always served, so that
// no switch can leave its APIService without a server.
func (l apiList) registrations(own names.Own) registration.Wanted {
	var wanted registration.Wanted
	var room []string
	for _, a := range l {
		switch {
		case a.kinds == "":
			room = append(room, fmt.Sprintf("--enable-%s=false (chart value apis.%[1]s=false)", a.name))
		case own.Of(a.groupVersion) == a.groupVersion:
			wanted.APIs = append(wanted.APIs, registration.API{GroupVersion: a.groupVersion, Room: makeRoom(a.setting(tenureName))})
		default:
			wanted.Unserved = append(wanted.Unserved, registration.API{GroupVersion: a.groupVersion, Successor: tenure.SchemeGroupVersion})
			room = append(room, a.setting(capsuleName))
		}
	}
	ours := registration.API{GroupVersion: tenure.SchemeGroupVersion, Room: makeRoom(room...), Annotations: map[string]string{names.Annotation: own.String()}}
	if len(room) > 0 {
		wanted.APIs = append(wanted.APIs, ours)
	} else {
		// Whoever switches permits off deletes their APIService, and need not know of that of the records.
		wanted.Unserved = append(wanted.Unserved, ours)
	}
	wanted.APIs = append(wanted.APIs, registration.API{GroupVersion: review.GroupVersion, Room: "no setting makes room for it, so give the other API a group of its own"})
	return wanted
}

func (a api) setting(name choice) string {
	return fmt.Sprintf("--%s-name=%s (chart value names.%[1]s=%[2]s)", a.name, name)
}

func makeRoom(settings ...string) string {
	return "to make room, start Tenure with " + strings.Join(settings, " and ")
}
