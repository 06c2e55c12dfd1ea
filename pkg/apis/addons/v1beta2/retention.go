package v1beta2

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"time"
)

// Retention is a length of time that may also count days and weeks, such as
// 90m, 1.5d or 2w3d. A day is 24 hours.
type Retention string

var (
	retentionForm = regexp.MustCompile(`^([0-9]+(\.[0-9]+)?[smhdw])+$`)
	retentionPart = regexp.MustCompile(`([0-9.]+)([smhdw])`)

	retentionUnits = map[string]time.Duration{"s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour, "w": 7 * 24 * time.Hour}
)

// Parse returns the length of time.
func (r Retention) Parse() (time.Duration, error) {
	if !retentionForm.MatchString(string(r)) {
		return 0, errors.New("must be numbers with the units s, m, h, d or w, such as 90m or 2w3d")
	}
	var total float64
	for _, part := range retentionPart.FindAllStringSubmatch(string(r), -1) {
		// The form has been checked, and a number that is too large comes back as infinity.
		number, _ := strconv.ParseFloat(part[1], 64)
		total += number * float64(retentionUnits[part[2]])
	}
	if total >= math.MaxInt64 {
		return 0, errors.New("must be shorter than 292 years")
	}
	return time.Duration(math.Round(total)), nil
}

// Value returns the length of time, or zero if it is unset or invalid.
func (r Retention) Value() time.Duration {
	value, _ := r.Parse()
	return value
}
