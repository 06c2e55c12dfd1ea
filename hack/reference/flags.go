package main

import (
	"strings"

	"github.com/spf13/pflag"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/utils/clock"

	"github.com/tenure-k8s/tenure/internal/server"
)

func writeFlags(p *page) {
	p.heading(1, "Server flags")
	p.paragraph("These are the flags and subcommands of `tenure`, the server. " +
		"If the Helm chart has no value for a flag, put the flag into `extraArgs`. " +
		"Flags that work as in any Kubernetes API server are only named here, and `tenure --help` explains them.")

	standard := pflag.NewFlagSet("standard", pflag.ContinueOnError)
	genericoptions.NewRecommendedOptions("", nil).AddFlags(standard)
	genericoptions.NewServerRunOptions().AddUniversalFlags(standard)

	sections := server.NewOptions().Flags()
	for _, name := range sections.Order {
		own := pflag.NewFlagSet(name, pflag.ContinueOnError)
		var others []string
		sections.FlagSet(name).VisitAll(func(f *pflag.Flag) {
			if s := standard.Lookup(f.Name); s == nil || s.Usage != f.Usage || s.DefValue != f.DefValue {
				own.AddFlag(f)
			} else if !f.Hidden {
				others = append(others, code("--"+f.Name))
			}
		})
		p.heading(2, strings.ToUpper(name[:1])+name[1:])
		p.flags(own)
		if len(others) > 0 {
			p.paragraph("Standard flags: " + strings.Join(others, ", ") + ".")
		}
	}
	p.subcommands(server.NewCommand(clock.RealClock{}))
}
