package main

import (
	"fmt"
	"html"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	columns = 88
	// These are in pixels.
	cellWidth, lineHeight, margin = 8.5, 20, 20
)

// styles draws the colours that the plugin uses, by the sequence that starts each.
var styles = map[string]string{
	"\x1b[1m":  ` font-weight="bold" fill="#ffffff"`,
	"\x1b[2m":  ` fill="#9198a1"`,
	"\x1b[31m": ` fill="#ff7b72"`,
	"\x1b[32m": ` fill="#56d364"`,
	"\x1b[33m": ` fill="#e3b341"`,
}

func draw(output string) string {
	output = ansi.Hardwrap(lastFrame(output), columns, true)
	var body strings.Builder
	y, style := margin, ""
	for line := range strings.SplitSeq(output, "\n") {
		y += lineHeight
		fmt.Fprintf(&body, `<text x="%d" y="%d" xml:space="preserve">`, margin, y-lineHeight/4)
		for line != "" {
			text, _, _ := strings.Cut(line, "\x1b")
			if text != "" {
				fmt.Fprintf(&body, "<tspan%s>%s</tspan>", style, html.EscapeString(text))
			} else {
				text, _, _, _ = ansi.DecodeSequence(line, ansi.NormalState, nil)
				style = styles[text]
			}
			line = line[len(text):]
		}
		body.WriteString("</text>\n")
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]d" viewBox="0 0 %[1]g %[2]d">
<rect width="%[1]g" height="%[2]d" rx="8" fill="#151b23"/>
<g font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="14" fill="#d1d7e0">
%[3]s</g>
</svg>
`, columns*cellWidth+2*margin, y+margin, &body)
}

// lastFrame keeps what was last written to each line, and so drops a line of progress.
func lastFrame(output string) string {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(output, "\r\n", "\n")), "\n")
	for i, line := range lines {
		lines[i] = line[strings.LastIndex(line, "\r")+1:]
	}
	return strings.Join(lines, "\n")
}
