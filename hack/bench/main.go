// Command bench measures Tenure against plain server-side applies, on a local
// cluster of its own. It runs from the top of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/tenure-k8s/tenure/internal/testing/localcluster"
)

// minSize leaves every scenario at least one group of namespaces.
const minSize = 2 * groupSize

type options struct {
	size, rounds int
	only         string
	dir          string
}

// scenario measures one round of some rows, and leaves the cluster as it found it.
type scenario struct {
	name string
	// factor times the size is how many namespaces it needs.
	factor int
	round  func(*bench)
}

// scenarios only ever need more namespaces, as deleting them is slow.
var scenarios = []scenario{
	{"fanout", 1, (*bench).fanOut},
	{"waves", 1, (*bench).waves},
	{"idle", 1, (*bench).idle},
	{"rotation", 1, (*bench).rotation},
	{"updates", 1, (*bench).updates},
	{"namespace", 1, (*bench).newNamespace},
	{"many", 1, (*bench).manyParents},
	{"freeze", 1, (*bench).freeze},
	{"window", 1, (*bench).window},
	{"fleet", 1, (*bench).fleet},
	{"secrets", 1, (*bench).unrelatedSecrets},
	{"neighbour", 0, (*bench).neighbour},
	{"members", 1, (*bench).threeMembers},
	{"large", largeFactor, (*bench).largeParent},
	{"huge", largeFactor, (*bench).hugeParent},
	{"crowd", 1, (*bench).idleCrowd},
	// This one comes last, since it leaves namespaces of its own.
	{"pods", 0, (*bench).restrictedPods},
}

// byNameOnly are the scenarios that take too long for the default run.
var byNameOnly = []string{"huge", "crowd"}

func main() {
	var o options
	flag.IntVar(&o.size, "n", 1000, "the number of namespaces; the other sizes follow from it")
	flag.IntVar(&o.rounds, "rounds", 3, "how many measurements each median is taken of")
	flag.StringVar(&o.only, "only", "", "the scenarios to run, separated by commas (default all but huge and crowd)")
	flag.StringVar(&o.dir, "dir", "", "a folder that keeps the cluster's namespaces for the next run (default a temporary one)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.size < minSize || o.rounds < 1 {
		return fmt.Errorf("the size must be at least %d, and the rounds at least 1", minSize)
	}
	chosen, err := choose(o.only)
	if err != nil {
		return err
	}
	return withCluster(ctx, o.dir, o.size, func(b *bench) {
		for _, s := range chosen {
			b.growTo(s.factor * o.size)
			for round := 1; round <= o.rounds && b.ctx.Err() == nil; round++ {
				b.say("Measuring %s, round %d of %d", s.name, round, o.rounds)
				s.round(b)
			}
		}
		// What was measured before a failure is still worth seeing.
		b.check(b.results.print(os.Stdout, o))
	})
}

// withCluster runs a cluster for as long as measure takes, and returns the first error. If dir is empty, nothing is kept.
func withCluster(ctx context.Context, dir string, size int, measure func(*bench)) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "tenure-bench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	cluster, err := localcluster.Open(localcluster.Options{Dir: dir, Root: ".", Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Kill()) }()
	if err := cluster.Up(ctx); err != nil {
		return err
	}
	b, err := newBench(ctx, cluster, size)
	if err != nil {
		return err
	}
	defer b.fail(nil)
	measure(b)
	return context.Cause(b.ctx)
}

func choose(only string) ([]scenario, error) {
	if only == "" {
		return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return slices.Contains(byNameOnly, s.name) }), nil
	}
	var known []string
	for _, s := range scenarios {
		known = append(known, s.name)
	}
	names := strings.Split(only, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no scenario %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool { return !slices.Contains(names, s.name) }), nil
}
