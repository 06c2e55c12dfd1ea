package schedule

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

const (
	distantPast int64 = math.MinInt64
	never       int64 = math.MaxInt64
)

// span is the seconds in [start, end).
type span struct {
	start, end int64
}

func (s span) contains(t int64) bool { return s.start <= t && t < s.end }

// spans are in order, and neither overlap nor touch.
type spans []span

// add appends next, or joins it to the last span if it starts in or right after
// that. If next starts earlier, the result is out of order until it is merged.
func (s spans) add(next span) spans {
	if n := len(s); n > 0 && s[n-1].start <= next.start && next.start <= s[n-1].end {
		s[n-1].end = max(s[n-1].end, next.end)
		return s
	}
	return append(s, next)
}

// merge orders and joins any spans, in place.
func merge(loose []span) spans {
	slices.SortFunc(loose, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans(loose[:0])
	for _, next := range loose {
		merged = merged.add(next)
	}
	return merged
}

// union changes neither of its operands.
func (s spans) union(other spans) spans {
	merged := make(spans, 0, max(len(s), len(other)))
	for len(s)+len(other) > 0 {
		if len(s) == 0 || len(other) > 0 && other[0].start < s[0].start {
			s, other = other, s
		}
		merged, s = merged.add(s[0]), s[1:]
	}
	return merged
}

func (s spans) lastStartingBy(t int64) (span, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].start > t })
	if i == 0 {
		return span{}, false
	}
	return s[i-1], true
}

// around returns the span that contains t.
func (s spans) around(t int64) (span, bool) {
	found, ok := s.lastStartingBy(t)
	return found, ok && found.contains(t)
}
