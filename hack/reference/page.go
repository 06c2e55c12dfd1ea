package main

import (
	"fmt"
	"regexp"
	"strings"
)

// page collects Markdown. Each method writes one block and the empty line after it.
type page struct{ content []byte }

func (p *page) printf(format string, args ...any) {
	p.content = fmt.Appendf(p.content, format, args...)
}

func (p *page) text() string { return strings.TrimSpace(string(p.content)) + "\n" }

func (p *page) heading(level int, title string) {
	p.printf("%s %s\n\n", strings.Repeat("#", level), title)
}

func (p *page) paragraph(markdown string) { p.printf("%s\n\n", markdown) }

func (p *page) code(language, text string) { p.printf("```%s\n%s\n```\n\n", language, text) }

// table writes nothing if there are no rows.
func (p *page) table(columns []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	p.row(columns)
	p.printf("|%s\n", strings.Repeat(" --- |", len(columns)))
	for _, row := range rows {
		p.row(row)
	}
	p.printf("\n")
}

var inCell = strings.NewReplacer("|", `\|`, "\n\n", "<br>", "\n - ", "<br>• ", "\n", " ")

func (p *page) row(cells []string) {
	for _, cell := range cells {
		p.printf("| %s ", inCell.Replace(cell))
	}
	p.printf("|\n")
}

var (
	markup   = strings.NewReplacer(`\`, `\\`, "<", `\<`, "*", `\*`, "[", `\[`, "$", `\$`, "~", `\~`)
	flagName = regexp.MustCompile(`\B--[a-z][a-z-]*[a-z]`)
)

// prose turns help text into Markdown that reads the same. Text in backticks is code already.
func prose(text string) string {
	parts := strings.Split(strings.TrimSpace(text), "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = flagName.ReplaceAllString(markup.Replace(parts[i]), "`$0`")
	}
	return strings.Join(parts, "`")
}

func code(text string) string { return "`" + text + "`" }

// link points at a heading of the same page.
func link(label, heading string) string {
	return fmt.Sprintf("[%s](#%s)", label, strings.ReplaceAll(strings.ToLower(heading), " ", "-"))
}
