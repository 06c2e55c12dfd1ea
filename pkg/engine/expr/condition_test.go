package expr

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
)

const weekly = `object == null || now - timestamp(object.metadata.annotations['minted']) > duration('168h')`

var noon = time.Date(2030, 3, 10, 12, 0, 0, 0, time.UTC)

func mintedAt(when string) map[string]any {
	return map[string]any{"metadata": map[string]any{"annotations": map[string]any{"minted": when}}}
}

func compile(t testing.TB, source string) *Condition {
	t.Helper()
	condition, err := CompileCondition(source)
	if err != nil {
		t.Fatal(err)
	}
	return condition
}

func TestCompileConditionRefuses(t *testing.T) {
	for name, tc := range map[string]struct{ source, want string }{
		"empty":            {"", "must not be empty"},
		"blank":            {" \n\t", "must not be empty"},
		"too long":         {"true" + strings.Repeat(" ", 4093), "4096 characters"},
		"bad syntax":       {"true &&\n )", "does not compile: 2:2"},
		"self":             {"self.x == 1", "undeclared reference to 'self'"},
		"a string":         {"'yes'", "boolean, not string"},
		"a time":           {"now", "must evaluate to a boolean"},
		"a bad duration":   {"duration('week') > duration('1h')", "does not compile"},
		"template context": {"tenant.metadata.name == 'a'", "undeclared reference"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := CompileCondition(tc.source)
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want one line with %q", err, tc.want)
			}
		})
	}
}

func TestLengthCountsCharacters(t *testing.T) {
	compile(t, "'' != '"+strings.Repeat("é", 4088)+"'")
}

func TestHolds(t *testing.T) {
	for name, tc := range map[string]struct {
		source string
		object map[string]any
		want   bool
	}{
		"no object is null":           {weekly, nil, true},
		"an empty object is not null": {"object == null", map[string]any{}, false},
		"a fresh key stays":           {weekly, mintedAt("2030-03-09T12:00:00Z"), false},
		"an old key rotates":          {weekly, mintedAt("2030-03-01T12:00:00Z"), true},
		"a boolean field":             {"object.immutable", map[string]any{"immutable": true}, true},
		"integers":                    {"object.n > 9007199254740992", map[string]any{"n": int64(9007199254740993)}, true},
		"optional fields":             {"object.?data.?a.orValue('') == ''", map[string]any{}, true},
		"Kubernetes libraries":        {"quantity('1Gi').isGreaterThan(quantity('1G'))", nil, true},
		"now is in UTC":               {"string(now) == '2030-03-10T12:00:00Z'", nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			condition := compile(t, tc.source)
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					got, err := condition.Holds(t.Context(), tc.object, noon.In(time.FixedZone("east", 3600)))
					if err != nil || got != tc.want {
						t.Errorf("got %v, %v, want %v", got, err, tc.want)
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestEveryFailureIsErrEvaluation(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	long := map[string]any{"items": make([]any, 1000), "text": strings.Repeat("a", 1<<20)}
	for name, tc := range map[string]struct {
		ctx    context.Context
		source string
		object map[string]any
	}{
		"a field of null":  {t.Context(), "object.a == 1", nil},
		"a bad timestamp":  {t.Context(), weekly, mintedAt("hunter2")},
		"not a boolean":    {t.Context(), "object.a", map[string]any{"a": "hunter2"}},
		"over the cost":    {t.Context(), "object.items.all(i, !object.text.contains('b'))", long},
		"an ended context": {cancelled, "object.items.all(i, i == null)", long},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := compile(t, tc.source).Holds(tc.ctx, tc.object, noon)
			if got || !errors.Is(err, ErrEvaluation) || err.Error() != "ConditionEvaluationFailed: expression could not be evaluated" {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

func BenchmarkHolds(b *testing.B) {
	condition, object := compile(b, weekly), mintedAt("2030-03-09T12:00:00Z")
	b.ReportAllocs()
	for b.Loop() {
		if _, err := condition.Holds(b.Context(), object, noon); err != nil {
			b.Fatal(err)
		}
	}
}
