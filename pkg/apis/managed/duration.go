package managed

import "time"

// Duration is a length of time in Go's notation, such as "90s" or "1h30m". It
// is stored as written, so that a manifest reads back unchanged and a malformed
// value can be refused with its field path.
type Duration string

// Parse returns the length of time, or why the text is not one.
func (d Duration) Parse() (time.Duration, error) {
	return time.ParseDuration(string(d))
}

// Value returns the length of time. It is zero if the text is empty or
// malformed; the server never stores a malformed one.
func (d Duration) Value() time.Duration {
	value, err := d.Parse()
	if err != nil {
		return 0
	}
	return value
}
