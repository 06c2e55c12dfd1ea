package v1beta2

import (
	"strings"
	"testing"
	"time"

	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const day = 24 * time.Hour

func TestRetentionCountsDaysAndWeeks(t *testing.T) {
	for text, want := range map[Retention]time.Duration{
		"0s": 0, "90m": 90 * time.Minute, "1.5d": 36 * time.Hour, "2w3d": 17 * day, "1s1h1s": time.Hour + 2*time.Second, "15000w": 105000 * day,
	} {
		if got, err := text.Parse(); got != want || err != nil || text.Value() != want {
			t.Errorf("%s is %v, %v; want %v", text, got, err, want)
		}
	}
}

func TestRetentionRefuses(t *testing.T) {
	for _, text := range []Retention{"", "0", "d", "-1d", "+1d", ".5d", "1.d", "1ms", "1y", "1D", "1d ", "1d\n", "1e3s", "16000w", Retention(strings.Repeat("9", 400) + "s")} {
		if got, err := text.Parse(); err == nil || text.Value() != 0 {
			t.Errorf("%.20q is %v, want an error", text, got)
		}
	}
}

func FuzzDurations(f *testing.F) {
	for _, seed := range []string{"", "0", "1h30m", "1.5d", "2w", "-3s", "1ms", "2562047h47m16.854775807s", "9223372036.854775s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		retention, retentionErr := Retention(text).Parse()
		if retention < 0 || retentionErr != nil && retention != 0 {
			t.Fatalf("retention %q is %v, %v", text, retention, retentionErr)
		}
		duration, durationErr := managed.Duration(text).Parse()
		if value := managed.Duration(text).Value(); value != duration || durationErr != nil && value != 0 {
			t.Fatalf("duration %q is %v, %v, but its value is %v", text, duration, durationErr, value)
		}
		if retentionErr == nil && durationErr == nil && (retention-duration).Abs() > time.Millisecond {
			t.Fatalf("%q is %v as a retention and %v as a duration", text, retention, duration)
		}
	})
}
