package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// subcommands writes the help of every command below parent.
func (p *page) subcommands(parent *cobra.Command) {
	for _, command := range parent.Commands() {
		if !command.IsAvailableCommand() {
			continue
		}
		p.heading(2, command.CommandPath())
		p.paragraph(prose(cmp.Or(command.Long, command.Short+".")))
		if !command.HasSubCommands() {
			p.code("text", command.UseLine())
		}
		p.flags(command.LocalFlags())
		if command.HasExample() {
			p.code("sh", strings.TrimSpace(strings.ReplaceAll(command.Example, "\n  ", "\n")))
		}
		p.subcommands(command)
	}
}

// flags writes a table of flags. Like --help, it shows no default that is a zero value.
func (p *page) flags(set *pflag.FlagSet) {
	var rows [][]string
	set.VisitAll(func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := code(strings.TrimSpace("--" + f.Name + " " + value))
		if f.Shorthand != "" {
			name = code("-"+f.Shorthand) + ", " + name
		}
		byDefault := ""
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
			byDefault = code(f.DefValue)
		}
		rows = append(rows, []string{name, byDefault, prose(usage)})
	})
	p.table([]string{"Flag", "Default", "Meaning"}, rows)
}
