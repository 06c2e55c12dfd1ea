package main

import (
	"strings"

	"github.com/spf13/pflag"

	"github.com/tenure-k8s/tenure/internal/plugin"
)

func writeCommands(p *page) {
	root := plugin.Describe()
	p.heading(1, "Plugin commands")
	p.paragraph("These are the commands of `kubectl tenure`, with the text that `--help` shows.")

	var index [][]string
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() {
			index = append(index, []string{link(code(command.Name()), command.CommandPath()), prose(command.Short)})
		}
	}
	p.table([]string{"Command", "Purpose"}, index)

	var shared []string
	root.PersistentFlags().VisitAll(func(f *pflag.Flag) { shared = append(shared, code("--"+f.Name)) })
	p.paragraph("Every command also takes kubectl's connection flags, after the word `tenure`: " + strings.Join(shared, ", ") + ".")
	p.subcommands(root)
}
