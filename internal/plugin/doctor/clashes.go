package doctor

import (
	"context"

	"github.com/tenure-k8s/tenure/internal/model/names"
)

// readNames finds out which name each API has, and which names are contested. Unlike discovery, the APIServices
// can be read while the server is down.
func (e *exam) readNames(ctx context.Context) {
	for _, a := range []api{reviews, records, replications, permits, windows} {
		service, err := e.apiService(ctx, a)
		if err != nil {
			continue
		}
		// An APIService that is not Tenure's has no such annotation.
		if e.clashes, err = names.ParseClashes(service.Annotations[names.ClashAnnotation]); err == nil {
			break
		}
	}
	if clash, found := e.clashes[records.String()]; found {
		e.own = names.Parse(clash.Serves)
	} else if service, err := e.apiService(ctx, records); err == nil {
		e.own = names.Parse(service.Annotations[names.Annotation])
	}
}

// checkClash reports a clash on an API's name, and returns whether that keeps the API from being served.
func (e *exam) checkClash(a api) bool {
	clash, found := e.clashes[e.served(a).String()]
	if !found {
		return false
	}
	fix := "End the clash: " + clash.Remedy + "."
	switch {
	case clash.Served:
		e.add(fault, e.subject(a), "hides the objects of "+clash.Other, fix)
		return false
	case a == reviews:
		e.add(fault, e.subject(a), "its name is held by "+clash.Other+", so Tenure registers no webhooks, and nothing more can be checked", fix)
	default:
		e.add(fault, e.subject(a), "its name is held by "+clash.Other+", so nobody can reach Tenure's objects, although they still take effect", fix)
	}
	e.uses[a] = displaced
	return true
}
