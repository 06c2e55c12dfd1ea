package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"time"
)

// row is a line of the table.
type row int

const (
	rowFanOut row = iota
	rowEdit
	rowWaves
	rowRotation
	rowCleanup
	rowBareEdit
	rowEditShare
	rowBareRotation
	rowRotationShare
	rowMembersFanOut
	rowMembersEdit
	rowMembersRotation
	rowRequests
	rowWebhookCalls
	rowResync
	rowRestart
	rowNamespace
	rowNamespaceLarge
	rowLarge
	rowMemory
	rowMemoryLarge
	rowSecrets
	rowMany
	rowSmall
	rowExpiry
	rowWindowStart
	rowWindowEnd
	rowFleetStart
	rowFleetBack
	rowFleetEnd
	rowFleetMemory
	rowFleetPlain
	rowFreeze
	rowNeighbourExpiry
	rowNeighbourReady
	rowHuge
	rowHugeMemory
	rowItemsPage
	rowPreviewPage
	rowHugeExpiry
	rowHugeWrites
	rowCrowdRequests
	rowCrowdOthers
	rowCrowdCPU
	rowPod
	rowPodOutside
	rowPodComplete
	rowPodDefaults
)

// noTarget is the limit of a row that is only reported.
const noTarget = -1

// goal describes a row, and the most that it should show.
type goal struct {
	work  string
	limit float64
	unit  string
}

func goals(n int) []goal {
	const floor = "x floor"
	large := largeFactor * n
	return []goal{
		rowFanOut:          {"First fan-out, until Ready", 1.3, floor},
		rowEdit:            {"An edit reaches every copy", 1.6, floor},
		rowWaves:           {"That edit in three waves, until Complete", 1.3, "x one without"},
		rowRotation:        {"A rotated source Secret reaches every copy", 1.7, floor},
		rowCleanup:         {"Cleanup", 1.2, floor},
		rowBareEdit:        {"A bare loop of the edit's updates", noTarget, floor},
		rowEditShare:       {"The edit, against that loop", 1.1, "x"},
		rowBareRotation:    {"A bare loop of the rotation's updates", noTarget, floor},
		rowRotationShare:   {"The rotation, against that loop", 1.1, "x"},
		rowMembersFanOut:   {"First fan-out with three members", 1.3, "x with one"},
		rowMembersEdit:     {"An edit with three members", 1.3, "x with one"},
		rowMembersRotation: {"A rotation with three members", 1.3, "x with one"},
		rowHuge:            {fmt.Sprintf("Time per target at %d targets, against %d", large*itemsPerHuge, large), 1.2, "x"},
		rowHugeMemory:      {"Peak memory at that size", 1536, "MiB"},
		rowItemsPage:       {"A page of items at that size", 2, "x at the smaller"},
		rowPreviewPage:     {"A page of a preview at that size", 2, "x at the smaller"},
		rowHugeExpiry:      {"An overdue permit ends after a start at that size", 5, "s"},
		rowHugeWrites:      {"Requests for targets after that start", 0, ""},
		rowCrowdRequests:   {fmt.Sprintf("Requests for targets, with %d idle replications and as many permits", crowdFactor*n), 0, ""},
		rowCrowdOthers:     {"All requests meanwhile but watches, those of the cluster's controllers included", noTarget, "a second"},
		rowCrowdCPU:        {"CPU meanwhile", 5, "% of a core"},
		rowRequests:        {"Requests per new target", 1, ""},
		rowWebhookCalls:    {"Webhook calls per new target", 0, ""},
		rowResync:          {"Requests per target in an idle resync", 0, ""},
		rowRestart:         {"Requests per target after a restart", 0, ""},
		rowNamespace:       {"A new namespace has its copy", 15, "round trips"},
		rowNamespaceLarge:  {fmt.Sprintf("The same at %d namespaces", large), 15, "round trips"},
		rowLarge:           {fmt.Sprintf("Time per target at %d targets, against %d", large*itemsPerLarge, n/2*itemsPerLarge), 1.3, "x"},
		rowMemory:          {fmt.Sprintf("Peak memory at %d targets", n), 220, "MiB"},
		rowMemoryLarge:     {fmt.Sprintf("Peak memory at %d targets, through an edit", large*itemsPerLarge), 450, "MiB"},
		rowSecrets:         {fmt.Sprintf("Memory added by %d unrelated 20 KB Secrets", large), 10, "MiB"},
		rowMany:            {fmt.Sprintf("%d replications of %d targets each", n/2, groupSize), 1.8, floor},
		rowSmall:           {"A small replication during the large fan-out", 1, "s"},
		rowExpiry:          {"A permit's expiry during the large fan-out", 1, "s"},
		rowWindowStart:     {fmt.Sprintf("A window over %d Deployments starts", deploymentsPerMember*n), 5, floor},
		rowWindowEnd:       {"At its end, every count is back", 5, floor},
		rowFleetStart:      {fmt.Sprintf("A window over %d Deployments starts", fleetPerMember*n), 2.5, floor},
		rowFleetBack:       {"At its end, every count is back", 2.5, floor},
		rowFleetEnd:        {"At its end, it also owns no field", 2.5, floor},
		rowFleetMemory:     {"Peak memory with that window", 600, "MiB"},
		rowFleetPlain:      {"That whole end, against a bare loop of the same two writes", 1.1, "x"},
		rowFreeze:          {"A write judged by the freeze webhook", 3, "x one that is not"},
		rowNeighbourExpiry: {"A permit's binding outlasts its end, beside the worst neighbour", 2, "s"},
		rowNeighbourReady:  {fmt.Sprintf("A replication of %d objects is Ready, beside that neighbour", quietItems), 5, "s"},
		rowPod:             {fmt.Sprintf("Creating a Pod, with %d restricted Tenants", n), 1.2, "x with no Tenants"},
		rowPodOutside:      {"Creating that Pod outside them", noTarget, "x with no Tenants"},
		rowPodComplete:     {"A Pod that states the defaults of its Tenant", noTarget, "x with no Tenants"},
		rowPodDefaults:     {"A Pod that needs those defaults", noTarget, "x with no Tenants"},
	}
}

// sample is one round's value, and the times that it came from.
type sample struct {
	value  float64
	detail string
}

type results map[row][]sample

func (b *bench) record(r row, value float64) { b.add(r, sample{value: value}) }

func (b *bench) recordRatio(r row, took, base time.Duration) {
	b.add(r, sample{value: float64(took) / float64(base), detail: rounded(took) + " / " + rounded(base)})
}

func (b *bench) add(r row, s sample) {
	if b.ctx.Err() == nil {
		b.results[r] = append(b.results[r], s)
		b.say("  %s: %.2f %s", goals(b.size)[r].work, s.value, s.detail)
	}
}

// rounded keeps three digits.
func rounded(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (r results) print(w io.Writer, o options) error {
	var table strings.Builder
	fmt.Fprintf(&table, "\n%d namespaces, median of %d, %d cores, %s\n\n", o.size, o.rounds, runtime.NumCPU(), runtime.Version())
	table.WriteString("| Work | Measured | Times | Target | Met |\n| --- | --- | --- | --- | --- |\n")
	for i, g := range goals(o.size) {
		samples := slices.SortedFunc(slices.Values(r[row(i)]), func(a, b sample) int { return cmp.Compare(a.value, b.value) })
		if len(samples) == 0 {
			continue
		}
		middle, target, met := samples[len(samples)/2], fmt.Sprint(g.limit), "yes"
		if g.limit == noTarget {
			target, met = "none", ""
		} else if middle.value > g.limit {
			met = "no"
		}
		measured := strings.TrimSpace(fmt.Sprintf("%.3g %s", middle.value, g.unit))
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s |\n", g.work, measured, middle.detail, target, met)
	}
	_, err := io.WriteString(w, table.String())
	return err
}
