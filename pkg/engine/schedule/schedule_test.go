package schedule

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/tenure-k8s/tenure/pkg/apis/addons/v1alpha1"
	"github.com/tenure-k8s/tenure/pkg/apis/managed"
)

const (
	zurich  = "Europe/Zurich"
	newYork = "America/New_York"
)

type spec = v1alpha1.ChangeWindowSpec

// instant reads a time in UTC. The year defaults to 2027, and "" is the zero time.
func instant(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	for _, full := range []string{text, text + ":00", "2027-" + text, "2027-" + text + ":00"} {
		if t, err := time.Parse(time.DateTime, full); err == nil {
			return t
		}
	}
	panic("not a time: " + text)
}

func every(cron string, duration managed.Duration, zone string) spec {
	return spec{Schedules: []v1alpha1.Schedule{{Name: "a", Cron: cron, Duration: duration, TimeZone: zone}}}
}

func and(s, other spec) spec {
	s = *s.DeepCopy()
	for _, schedule := range other.Schedules {
		schedule.Name = fmt.Sprint(len(s.Schedules))
		s.Schedules = append(s.Schedules, schedule)
	}
	return s
}

func onWallClock(s spec) spec {
	s = *s.DeepCopy()
	for i := range s.Schedules {
		s.Schedules[i].WallClock = true
	}
	return s
}

func except(s spec, dates ...string) spec {
	s = *s.DeepCopy()
	for i := range s.Schedules {
		s.Schedules[i].ExceptDates = dates
	}
	return s
}

func during(s spec, start, end string) spec {
	s = *s.DeepCopy()
	s.Periods = append(s.Periods, v1alpha1.Period{
		Name: fmt.Sprint(len(s.Periods)), Start: metav1.NewTime(instant(start)), End: metav1.NewTime(instant(end)),
	})
	return s
}

func forced(s spec, state v1alpha1.When, until string) spec {
	s.Override = &v1alpha1.Override{State: state, Until: metav1.NewTime(instant(until))}
	return s
}

func mustParse(t testing.TB, s spec) *Schedule {
	t.Helper()
	parsed, errs := Parse(&s, field.NewPath("spec"))
	if len(errs) > 0 {
		t.Fatalf("Parse: %v", errs)
	}
	return parsed
}

var (
	nights = and(every("0 19 * * 1-5", "12h", zurich), every("0 7 * * 6", "48h", zurich))
	always = every("0 0 * * *", "24h", "UTC")
)

type stateCase struct {
	name       string
	spec       spec
	now        string
	active     bool
	start, end string
}

func checkStates(t *testing.T, cases []stateCase) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			want := State{Active: tc.active, Window: Window{Start: instant(tc.start), End: instant(tc.end)}}
			if diff := cmp.Diff(want, mustParse(t, tc.spec).At(instant(tc.now))); diff != "" {
				t.Errorf("state (-want +got):\n%s", diff)
			}
		})
	}
}

func TestVectors(t *testing.T) {
	checkStates(t, []stateCase{
		{"a second before the start", nights, "01-15 17:59:59", false, "01-15 18:00", "01-18 06:00"},
		{"the start is included", nights, "01-15 18:00", true, "01-15 18:00", "01-18 06:00"},
		{"occurrences that touch are one", nights, "01-16 06:00", true, "01-15 18:00", "01-18 06:00"},
		{"the end is excluded", nights, "01-18 06:00", false, "01-18 18:00", "01-19 06:00"},
		{"elapsed time in spring", nights, "03-29 05:30", true, "03-26 18:00", "03-29 06:00"},
		{"elapsed time in autumn", nights, "11-01 05:30", false, "11-01 18:00", "11-02 06:00"},
		{"skipped start in Zurich", every("30 2 * * *", "1h", zurich), "03-28 01:30", false, "03-29 00:30", "03-29 01:30"},
		{"between repeated starts", every("30 2 * * *", "30m", zurich), "10-31 01:10", false, "10-31 01:30", "10-31 02:00"},
		{"repeated starts that touch", every("30 2 * * *", "1h", zurich), "10-31 01:10", true, "10-31 00:30", "10-31 02:30"},
		{"a day of 25 hours leaves a gap", every("0 0 * * *", "24h", zurich), "10-31 22:30", false, "10-31 23:00", ""},
		{"skipped start in New York", every("30 2 * * *", "1h", newYork), "03-14 07:30", false, "03-15 06:30", "03-15 07:30"},
		{"a night over the spring change", every("0 22 * * *", "8h", newYork), "03-14 10:30", true, "03-14 03:00", "03-14 11:00"},
		{"second pass of a start", every("30 1 * * *", "15m", newYork), "11-07 06:35", true, "11-07 06:30", "11-07 06:45"},
		{"a night over the autumn change", every("0 22 * * *", "8h", newYork), "11-07 10:30", false, "11-08 03:00", "11-08 11:00"},
		{"a change of half an hour", every("0 3 * * *", "1h", "Australia/Lord_Howe"), "10-02 16:30", true, "10-02 16:00", "10-02 17:00"},
		{"either day field matches", every("0 0 13 * 5", "1h", "UTC"), "01-13 00:30", true, "01-13 00:00", "01-13 01:00"},
		{"always open", always, "01-20 12:00", true, "01-07 00:00", ""},
		{"a date that never comes", every("0 0 30 2 *", "1h", "UTC"), "02-20 00:00", false, "", ""},
		{"wall clock keeps the end's hour", onWallClock(nights), "03-29 04:30", true, "03-26 18:00", "03-29 05:00"},
		{"wall clock moves a skipped start", onWallClock(every("30 2 * * *", "1h", newYork)), "03-14 07:10", true, "03-14 07:00", "03-14 07:30"},
		{"wall clock starts once", onWallClock(every("30 1 * * *", "15m", newYork)), "11-07 06:35", false, "11-08 06:30", "11-08 06:45"},
		{"an excepted night", except(nights, "2027-01-15"), "01-15 20:00", false, "01-16 06:00", "01-18 06:00"},
	})
}

func TestCalendar(t *testing.T) {
	// 2027-01-01 is a Friday, and the first Monday is the 4th.
	checkStates(t, []stateCase{
		{"? is unrestricted", every("0 0 ? * 1", "1h", ""), "01-01 12:00", false, "01-04 00:00", "01-04 01:00"},
		{"*/1 is unrestricted", every("0 0 */1 * 1", "1h", ""), "01-01 12:00", false, "01-04 00:00", "01-04 01:00"},
		{"*/2 is restricted", every("0 0 */2 * 1", "1h", ""), "01-01 12:00", false, "01-03 00:00", "01-03 01:00"},
		{"1-31 is restricted", every("0 0 1-31 * 1", "1h", ""), "01-01 12:00", false, "01-02 00:00", "01-02 01:00"},
		{"names in any case", every("0\t0 * Mar-APR sun", "1h", ""), "01-01 12:00", false, "03-07 00:00", "03-07 01:00"},
		{"a weekday rescues a missing date", every("0 0 30 2 1", "1h", ""), "01-01 12:00", false, "02-01 00:00", "02-01 01:00"},
		{"a leap day eight years off", every("0 0 29 2 *", "1h", ""), "2096-03-01 00:00", false, "2104-02-29 00:00", "2104-02-29 01:00"},
		{"excepted leap days", except(every("0 0 29 2 *", "1h", ""), "2028-02-29", "2032-02-29", "2036-02-29"), "01-01 00:00", false, "2040-02-29 00:00", "2040-02-29 01:00"},
		{"a skipped day", every("0 12 * * 6", "1h", "Pacific/Apia"), "2011-12-28 00:00", false, "2011-12-30 22:00", "2011-12-30 23:00"},
		{"a start on a skipped day", every("0 12 * * 5", "1h", "Pacific/Apia"), "2011-12-28 00:00", false, "2012-01-05 22:00", "2012-01-05 23:00"},
		{"the last day of a leap year", every("0 12 * * *", "1h", zurich), "2040-12-31 00:00", false, "2040-12-31 11:00", "2040-12-31 12:00"},
		{"excepted dates are local", except(every("0 22 * * *", "1h", newYork), "2027-01-15"), "01-15 12:00", false, "01-17 03:00", "01-17 04:00"},
		{"wall clock moves a skipped end", onWallClock(every("30 1 * * *", "1h", newYork)), "03-14 06:45", true, "03-14 06:30", "03-14 07:00"},
		{"wall clock ends on the first pass", onWallClock(every("30 0 * * *", "1h", newYork)), "11-07 04:45", true, "11-07 04:30", "11-07 05:30"},
		{"wall clock drops what is skipped whole", onWallClock(every("10 2 * * *", "30m", newYork)), "03-14 06:00", false, "03-15 06:10", "03-15 06:40"},
		{"a fraction of a second is rounded up", every("0 0 * * *", "1ns", ""), "01-01 00:00", true, "01-01 00:00", "01-01 00:00:01"},
		{"a brief occurrence after a long one", and(every("0 0 * * *", "12h", ""), every("0 12 * * *", "5m", "")), "01-01 12:04", true, "01-01 00:00", "01-01 12:05"},
		{"an end just out of reach", every("0 0 1-20 * *", "24h", ""), "01-06 23:59:59", true, "01-01 00:00", ""},
		{"an end just in reach", every("0 0 1-20 * *", "24h", ""), "01-07 00:00", true, "01-01 00:00", "01-21 00:00"},
	})
}

func TestPeriodsAndOverrides(t *testing.T) {
	quarter := during(spec{}, "01-01 00:00", "04-01 00:00")
	checkStates(t, []stateCase{
		{"bounds beyond reach", quarter, "02-15 00:00", true, "01-01 00:00", "04-01 00:00"},
		{"a period to come", quarter, "2020-01-01 00:00", false, "01-01 00:00", "04-01 00:00"},
		{"a period that is over", quarter, "04-01 00:00", false, "", ""},
		{"periods that touch", during(quarter, "04-01 00:00", "9999-01-01 00:00"), "02-15 00:00", true, "01-01 00:00", "9999-01-01 00:00"},
		{"a night extends a distant end", and(quarter, nights), "02-15 00:00", true, "01-01 00:00", "04-01 05:00"},
		{"a night joins distant periods", during(and(quarter, nights), "04-01 05:00", "06-01 12:00"), "02-15 00:00", true, "01-01 00:00", "06-01 12:00"},
		{"a period does not end what is always open", and(quarter, always), "02-15 00:00", true, "01-01 00:00", ""},

		{"forced open", forced(nights, "Active", "01-13 14:00"), "01-13 12:00:07", true, "01-13 12:00:07", "01-13 14:00"},
		{"forced open into the night", forced(nights, "Active", "01-13 18:00"), "01-13 12:00", true, "01-13 12:00", "01-14 06:00"},
		{"forced to stay open", forced(nights, "Active", "01-14 09:00"), "01-13 20:00", true, "01-13 18:00", "01-14 09:00"},
		{"no longer forced open", forced(nights, "Active", "01-13 14:00"), "01-13 14:00", false, "01-13 18:00", "01-14 06:00"},
		{"forced shut", forced(nights, "Inactive", "01-13 22:00"), "01-13 20:00", false, "01-13 22:00", "01-14 06:00"},
		{"forced shut past the end", forced(nights, "Inactive", "01-14 06:00"), "01-13 20:00", false, "01-14 18:00", "01-15 06:00"},
		{"reopens as a new window", forced(nights, "Inactive", "01-13 22:00"), "01-13 23:00", true, "01-13 22:00", "01-14 06:00"},
		{"a period is forced shut too", forced(quarter, "Inactive", "02-16 00:00"), "02-15 00:00", false, "02-16 00:00", "04-01 00:00"},
	})
}

func TestBetween(t *testing.T) {
	tests := []struct {
		name     string
		spec     spec
		from, to string
		want     [][2]string
	}{
		{"windows keep their bounds", nights, "01-15 00:00", "01-15 19:00", [][2]string{{"01-14 18:00", "01-15 06:00"}, {"01-15 18:00", "01-18 06:00"}}},
		{"touching the range is not enough", nights, "01-15 06:00", "01-15 18:00", nil},
		{"an empty range", always, "01-15 06:00", "01-15 06:00", nil},
		{"no end in reach", always, "01-20 12:00", "01-21 12:00", [][2]string{{"01-07 00:00", ""}}},
		{"forced shut", forced(nights, "Inactive", "01-16 00:00"), "01-14 00:00", "01-17 00:00", [][2]string{{"01-16 00:00", "01-18 06:00"}}},
		{"forced open", forced(nights, "Active", "01-15 13:00"), "01-15 12:00", "01-15 14:00", [][2]string{{"01-15 12:00", "01-15 13:00"}}},
	}
	for _, tc := range tests {
		t.Run(tc.name, func(t *testing.T) {
			var want []Window
			for _, bounds := range tc.want {
				want = append(want, Window{instant(bounds[0]), instant(bounds[1])})
			}
			if diff := cmp.Diff(want, mustParse(t, tc.spec).Between(instant(tc.from), instant(tc.to))); diff != "" {
				t.Errorf("windows (-want +got):\n%s", diff)
			}
		})
	}
}

func TestAnswerDoesNotDependOnEarlierQuestions(t *testing.T) {
	brief := during(every("*/2 * * * *", "45s", zurich), "01-13 12:01:10", "01-13 12:01:20")
	for _, s := range []spec{brief, forced(brief, "Active", "01-13 12:01:05"), forced(brief, "Inactive", "01-13 12:00:30"), every("1 * * * *", "1h", "")} {
		shared := mustParse(t, s)
		walk := func(from string, step time.Duration) {
			for i := range 100 {
				now := instant(from).Add(time.Duration(i) * step)
				if got, want := shared.At(now), shared.stateAt(now.Unix()); got != want {
					t.Errorf("At(%v) = %v, want %v", now, got, want)
				}
			}
		}
		walk("01-13 12:00", 1500*time.Millisecond)
		var group sync.WaitGroup
		group.Go(func() { walk("01-13 12:00", time.Second) })
		group.Go(func() { walk("01-13 12:02", -time.Second) })
		group.Wait()
	}
}

func BenchmarkAt(b *testing.B) {
	densest := func(duration managed.Duration) (s spec) {
		for range maxSchedules {
			s = and(s, every("* * * * *", duration, zurich))
		}
		return s
	}
	for _, bc := range []struct {
		name string
		spec spec
	}{
		{"nights", nights},
		{"leap day", every("0 0 29 2 *", "1h", zurich)},
		{"16 every minute, merging", densest("168h")},
		{"16 every minute, apart", densest("30s")},
	} {
		s, now := mustParse(b, bc.spec), instant("03-28 12:00")
		b.Run(bc.name+"/computed", func(b *testing.B) {
			for b.Loop() {
				s.stateAt(now.Unix())
			}
		})
		b.Run(bc.name+"/remembered", func(b *testing.B) {
			s.At(now)
			for b.Loop() {
				s.At(now)
			}
		})
	}
}
