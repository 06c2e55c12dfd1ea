package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

// The reference counts in minutes from the start of its tape, and the clocks change near the pivot.
const (
	dayMinutes   = 24 * 60
	reachMinutes = 14 * dayMinutes
	pivot        = 20 * dayMinutes
	tapeMinutes  = 60 * dayMinutes
)

// tape records what a zone's clock shows in each minute.
type tape struct {
	zone   string
	origin time.Time
	shown  []time.Time
	// highest is the latest reading shown so far.
	highest []time.Time
}

func record(t *testing.T, zone, change string) *tape {
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	p := &tape{zone: zone, origin: instant(change).Add(-pivot * time.Minute)}
	var highest time.Time
	for i := range tapeMinutes {
		_, offset := p.time(i).In(location).Zone()
		reading := p.time(i).Add(time.Duration(offset) * time.Second)
		if reading.After(highest) {
			highest = reading
		}
		p.shown, p.highest = append(p.shown, reading), append(p.highest, highest)
	}
	return p
}

func (p *tape) time(i int) time.Time { return p.origin.Add(time.Duration(i) * time.Minute) }

// randomField returns a cron field, and the values that it stands for.
func randomField(random *rand.Rand, low, high, starPercent int) (string, [60]bool) {
	var values [60]bool
	var items []string
	add := func(item string, from, to, step int) {
		for items = append(items, item); from <= to; from += step {
			values[from] = true
		}
	}
	if random.IntN(100) < starPercent {
		add("*", low, high, 1)
		return "*", values
	}
	for range 1 + random.IntN(2) {
		from, step := low+random.IntN(high-low+1), 2+random.IntN(high/2)
		to := from + random.IntN(high-from+1)
		switch random.IntN(5) {
		case 0:
			add(fmt.Sprintf("*/%d", step), low, high, step)
		case 1:
			add(fmt.Sprintf("%d-%d/%d", from, to, step), from, to, step)
		case 2:
			add(fmt.Sprintf("%d-%d", from, to), from, to, 1)
		default:
			add(fmt.Sprint(from), from, from, 1)
		}
	}
	return strings.Join(items, ","), values
}

// randomSchedule returns a schedule, and its occurrences as found by watching the clock.
func (p *tape) randomSchedule(random *rand.Rand) (v1alpha1.Schedule, [][2]int) {
	minuteText, minutes := randomField(random, 0, 59, 10)
	hourText, hours := randomField(random, 0, 23, 35)
	dayText, days := randomField(random, 1, 31, 70)
	monthText, months := randomField(random, 1, 12, 90)
	weekdayText, weekdays := randomField(random, 0, 6, 70)
	length := []int{1, 10, 30, 60, 90, 8 * 60, dayMinutes, 7 * dayMinutes}[random.IntN(8)]
	duration := time.Duration(length) * time.Minute
	excepted := p.shown[pivot+random.IntN(6*dayMinutes)-3*dayMinutes].Truncate(24 * time.Hour)
	schedule := v1alpha1.Schedule{
		Cron: strings.Join([]string{minuteText, hourText, dayText, monthText, weekdayText}, " "), TimeZone: p.zone,
		Duration: managed.Duration(duration.String()), WallClock: random.IntN(2) == 0, ExceptDates: []string{excepted.Format(time.DateOnly)},
	}
	matches := func(reading time.Time) bool {
		if !minutes[reading.Minute()] || !hours[reading.Hour()] || !months[reading.Month()] || reading.Truncate(24*time.Hour).Equal(excepted) {
			return false
		}
		if dayText == "*" || weekdayText == "*" {
			return days[reading.Day()] && weekdays[reading.Weekday()]
		}
		return days[reading.Day()] || weekdays[reading.Weekday()]
	}
	var occurrences [][2]int
	for i, end := 1, 0; i < tapeMinutes; i++ {
		if !schedule.WallClock {
			if matches(p.shown[i]) {
				occurrences = append(occurrences, [2]int{i, i + length})
			}
			continue
		}
		for reading := p.highest[i-1].Add(time.Minute); !reading.After(p.highest[i]); reading = reading.Add(time.Minute) {
			if matches(reading) {
				for end < tapeMinutes && p.highest[end].Before(reading.Add(duration)) {
					end++
				}
				occurrences = append(occurrences, [2]int{i, end})
			}
		}
	}
	return schedule, occurrences
}

// reference is a spec as minutes on a tape.
type reference struct {
	*tape
	spec                   spec
	occurrences, periods   [][2]int
	openUntil, closedUntil int
}

func (p *tape) randomReference(random *rand.Rand) *reference {
	r := &reference{tape: p}
	for i := range 1 + random.IntN(2) {
		schedule, occurrences := p.randomSchedule(random)
		schedule.Name = fmt.Sprint(i)
		r.spec.Schedules, r.occurrences = append(r.spec.Schedules, schedule), append(r.occurrences, occurrences...)
	}
	switch until := pivot + random.IntN(dayMinutes); random.IntN(8) {
	case 0:
		r.openUntil, r.spec.Override = until, &v1alpha1.Override{State: v1alpha1.WhenActive, Until: metav1.NewTime(p.time(until))}
	case 1:
		r.closedUntil, r.spec.Override = until, &v1alpha1.Override{State: v1alpha1.WhenInactive, Until: metav1.NewTime(p.time(until))}
	case 2, 3:
		start := 1 + random.IntN(pivot+2*dayMinutes)
		end := start + 1 + random.IntN(22*dayMinutes)
		r.periods = [][2]int{{start, end}}
		r.spec.Periods = []v1alpha1.Period{{Name: "p", Start: metav1.NewTime(p.time(start)), End: metav1.NewTime(p.time(end))}}
	}
	return r
}

// at returns the state at a minute, unless the next start is too far off for the tape.
func (r *reference) at(now int) (State, bool) {
	periods := r.periods
	if now < r.openUntil {
		periods = [][2]int{{now, r.openUntil}}
	}
	endsOf := make([]int, tapeMinutes)
	for _, occurrence := range r.occurrences {
		if occurrence[0] >= max(now, r.closedUntil)-reachMinutes {
			endsOf[occurrence[0]] = max(endsOf[occurrence[0]], occurrence[1])
		}
	}
	for _, period := range periods {
		endsOf[period[0]] = max(endsOf[period[0]], period[1])
	}
	open := make([]bool, tapeMinutes)
	for i, until := 0, 0; i < tapeMinutes; i++ {
		until = max(until, endsOf[i])
		open[i] = i < until && i >= r.closedUntil
	}
	wait := slices.Index(open[now:tapeMinutes-reachMinutes-1], true)
	if wait < 0 {
		return State{}, false
	}
	start, end, horizon := now+wait, now+wait, now+wait+reachMinutes
	for open[start-1] {
		start--
	}
	for end < tapeMinutes && open[end] {
		end++
	}
	for _, period := range periods {
		if period[0] <= end {
			horizon = max(horizon, period[1]+reachMinutes)
		}
	}
	state := State{Active: wait == 0, Window: Window{Start: r.time(start)}}
	if end <= horizon {
		state.End = r.time(end)
	}
	return state, true
}

func TestAgreesWithWatchingTheClock(t *testing.T) {
	for seed, place := range [][2]string{
		{"UTC", "2028-02-29 00:00"}, {"Asia/Kathmandu", "01-01 00:00"}, {"Pacific/Kiritimati", "01-01 00:00"},
		{zurich, "03-28 01:00"}, {zurich, "10-31 01:00"}, {newYork, "03-14 07:00"}, {newYork, "11-07 06:00"},
		{"Pacific/Chatham", "04-03 14:00"}, {"Europe/Dublin", "10-31 01:00"}, {"Africa/Casablanca", "2025-02-23 02:00"},
		// By half an hour, and by two.
		{"Australia/Lord_Howe", "04-03 15:00"}, {"Australia/Lord_Howe", "10-02 15:30"}, {"Antarctica/Troll", "10-31 01:00"},
		// At midnight, and across it.
		{"America/Santiago", "04-04 03:00"}, {"America/Havana", "03-14 05:00"}, {"America/St_Johns", "2010-11-07 02:31"},
		// A day skipped, and one repeated.
		{"Pacific/Apia", "2011-12-30 10:00"}, {"Pacific/Kwajalein", "1969-09-30 13:00"},
	} {
		t.Run(place[0]+" "+place[1], func(t *testing.T) {
			random, tape := rand.New(rand.NewPCG(1, uint64(seed))), record(t, place[0], place[1])
			for range 20 {
				r := tape.randomReference(random)
				s := mustParse(t, r.spec)
				for _, spread := range []int{1, 60, 60, 180, dayMinutes, 3 * dayMinutes} {
					now := pivot + random.IntN(2*spread) - spread
					at := tape.time(now)
					got := s.At(at)
					want, known := r.at(now)
					if known && got != want || !known && !got.Start.IsZero() && got.Start.Before(tape.time(tapeMinutes-reachMinutes-1)) {
						t.Fatalf("%+v\nAt(%v) = %v, want %v", r.spec, at, got, want)
					}
					if windows := s.Between(at, at.Add(time.Second)); got.Active != (len(windows) == 1) || got.Active && windows[0] != got.Window {
						t.Fatalf("%+v\nAt(%v) = %v, but Between gives %v", r.spec, at, got, windows)
					}
				}
			}
		})
	}
}
