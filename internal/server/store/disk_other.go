//go:build !linux && !darwin

package store

import "math"

// freeDisk is not measured here, so only the quota limits the store.
func freeDisk(string) (int64, error) {
	return math.MaxInt64, nil
}
