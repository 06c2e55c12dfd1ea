package permits

import (
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	addons "github.com/tenure-k8s/tenure/pkg/apis/addons/v1beta2"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// durationFlag is a Go duration that may be given in days and weeks too.
type durationFlag managed.Duration

func (d *durationFlag) Set(text string) error {
	if value, err := time.ParseDuration(text); err == nil && value >= 0 {
		*d = durationFlag(text)
		return nil
	}
	value, err := addons.Retention(text).Parse()
	if err != nil {
		return err
	}
	if text = value.String(); strings.HasSuffix(text, "h0m0s") {
		text = strings.TrimSuffix(text, "0m0s")
	}
	*d = durationFlag(text)
	return nil
}
func (d *durationFlag) String() string { return string(*d) }
func (*durationFlag) Type() string     { return "duration" }

type retentionFlag addons.Retention

func (r *retentionFlag) Set(text string) error {
	*r = retentionFlag(text)
	_, err := addons.Retention(text).Parse()
	return err
}
func (r *retentionFlag) String() string { return string(*r) }
func (*retentionFlag) Type() string     { return "duration" }

type timeFlag struct{ at *metav1.Time }

func (t *timeFlag) Set(text string) error {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return errors.New("must be an RFC 3339 time, such as 2030-01-31T09:00:00+01:00")
	}
	t.at = &metav1.Time{Time: at}
	return nil
}

func (t *timeFlag) String() string {
	if t.at == nil {
		return ""
	}
	return formatTime(t.at)
}
func (*timeFlag) Type() string { return "time" }

func formatTime(at *metav1.Time) string { return at.Local().Format(time.RFC3339) }

// lengthOf words a duration, in which zero means no end.
func lengthOf(d managed.Duration) string {
	if d.Value() == 0 {
		return "unlimited"
	}
	return string(d)
}
