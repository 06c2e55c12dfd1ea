package permits

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/tenure-k8s/tenure/internal/plugin/cli"
)

// minColumns is the least room that text gets, however narrow the screen.
const minColumns = 10

// fit splits text after at most that many columns. Terminals disagree on the
// width of characters beyond ASCII, so each counts as two.
func fit(text string, columns int) (head, rest string) {
	columns = max(columns, minColumns)
	for i, r := range text {
		if columns--; r > unicode.MaxASCII {
			columns--
		}
		if columns < 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// wrap escapes text and breaks it into lines, after a space where it can. Left
// to the terminal, padded text could start a line and pass for the plugin's own.
func wrap(text string, columns int) []string {
	var lines []string
	for text = cli.Text(text); ; {
		head, rest := fit(text, columns)
		if rest == "" {
			return append(lines, head)
		}
		if space := strings.LastIndexByte(head, ' '); space > len(head)/2 {
			head = head[:space+1]
		}
		lines, text = append(lines, head), text[len(head):]
	}
}

// clip escapes text and shortens it to one line.
func clip(text string, columns int) string {
	const ellipsis = "..."
	text = cli.Text(text)
	if _, rest := fit(text, columns); rest == "" {
		return text
	}
	head, _ := fit(text, columns-len(ellipsis))
	return head + ellipsis
}

// printTable prints a table whose last column is free text, which a terminal gets clipped to its width.
func printTable(screen *cli.Screen, rows [][]string) {
	if screen.Terminal {
		const gap = 3
		last, room := len(rows[0])-1, screen.Width()
		for column := range last {
			widest := 0
			for _, row := range rows {
				widest = max(widest, utf8.RuneCountInString(cli.Text(row[column])))
			}
			room -= widest + gap
		}
		for _, row := range rows[1:] {
			row[last] = clip(row[last], room)
		}
	}
	screen.Table(rows)
}

// exactYAML prints decoded JSON in printable ASCII, with each string on one
// line. So no value looks like more structure, and no letter like another.
func exactYAML(value any) (string, error) {
	var encoded, exact strings.Builder
	encoder := yaml.NewEncoder(&encoded)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(yamlNode(value)); err != nil {
		return "", err
	}
	// These characters are all within double quotes, where YAML has Go's escapes.
	for _, r := range encoded.String() {
		if r > unicode.MaxASCII {
			exact.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			exact.WriteRune(r)
		}
	}
	return strings.TrimSuffix(exact.String(), "\n"), nil
}

func yamlNode(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
	case string:
		node.Tag, node.Value = "!!str", value
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
			node.Style = yaml.DoubleQuotedStyle
		}
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(value)
	}
	return node
}
