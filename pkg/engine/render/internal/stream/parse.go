// Package stream reads streams of YAML and JSON documents, first as syntax
// trees and then as values. Its errors give a position and never quote the input.
package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure-k8s/tenure/pkg/engine/render/internal/value"
)

// ByteOrderMark is what some editors put at the start of a file.
const ByteOrderMark = "\uFEFF"

// parserProblem matches the parser's fixed messages. Others can quote the input.
var parserProblem = regexp.MustCompile(
	`^yaml: (?:line (\d+): )?((?:did not find|could not find|found|mapping|block sequence|control characters|invalid (?:leading|trailing)|exceeded) .*)?`)

// Errorf returns an error at the position of node.
func Errorf(node *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%d:%d: %w", node.Line, node.Column, fmt.Errorf(format, args...))
}

// Parse returns a document node for each document in text, empty ones included.
func Parse(text string) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for linesBefore := 0; text != ""; {
		var section string
		section, text = cutSection(text)
		parsed, ok := parseJSON(section, linesBefore)
		if !ok {
			var err error
			if parsed, err = parseYAML(section, linesBefore); err != nil {
				return nil, err
			}
		}
		documents = append(documents, parsed...)
		linesBefore += strings.Count(section, "\n")
	}
	return documents, nil
}

// cutSection cuts text before its next document marker, so that each section
// can be YAML or JSON by itself. Byte-order marks, which joined files leave at
// the start of any section, are dropped.
func cutSection(text string) (section, rest string) {
	text = strings.TrimPrefix(text, ByteOrderMark)
	end, inDirectives := 0, strings.HasPrefix(text, "%")
	for line := range strings.Lines(text) {
		if end > 0 && isMarker(strings.TrimPrefix(line, ByteOrderMark)) {
			if !inDirectives {
				break
			}
			inDirectives = false
		}
		end += len(line)
	}
	section, rest = text[:end], text[end:]
	if first, body, _ := strings.Cut(section, "\n"); isMarker(first) && strings.HasPrefix(body, ByteOrderMark) {
		section = first + "\n" + body[len(ByteOrderMark):]
	}
	return section, rest
}

func isMarker(line string) bool {
	rest, found := strings.CutPrefix(line, "---")
	return found && (rest == "" || strings.ContainsRune(" \t\r\n", rune(rest[0])))
}

func parseYAML(section string, linesBefore int) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(section))
	for {
		document := &yaml.Node{}
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, syntaxError(err, linesBefore)
		}
		if linesBefore > 0 {
			shiftLines(document, linesBefore)
		}
		documents = append(documents, document)
	}
}

func shiftLines(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		shiftLines(child, lines)
	}
}

// syntaxError points at the start of a line, since the parser tells no column.
func syntaxError(err error, linesBefore int) error {
	line, problem := 1, ""
	if match := parserProblem.FindStringSubmatch(err.Error()); match != nil {
		if reported, err := strconv.Atoi(match[1]); err == nil {
			line = reported
		}
		if match[2] != "" {
			problem = ": " + match[2]
		}
	}
	if strings.HasPrefix(err.Error(), "yaml: unknown anchor") {
		problem = ": an alias in this document has no anchor"
	}
	return fmt.Errorf("%d:1: not valid YAML or JSON%s", linesBefore+line, problem)
}

// parseJSON reads a section that consists of JSON objects. YAML would refuse
// several in a row, and some of JSON's escapes.
func parseJSON(section string, linesBefore int) ([]*yaml.Node, bool) {
	if isMarker(section) {
		section = section[len("---"):]
	}
	if !strings.HasPrefix(strings.TrimLeft(section, " \t\r\n"), "{") {
		return nil, false
	}
	p := jsonParser{text: section, decoder: json.NewDecoder(strings.NewReader(section)), line: linesBefore + 1}
	p.decoder.UseNumber()
	var documents []*yaml.Node
	for p.decoder.More() {
		root, ok := p.node(0)
		if !ok {
			return nil, false
		}
		documents = append(documents, &yaml.Node{
			Kind: yaml.DocumentNode, Line: root.Line, Column: root.Column, Content: []*yaml.Node{root},
		})
	}
	_, err := p.decoder.Token()
	return documents, errors.Is(err, io.EOF)
}

type jsonParser struct {
	text                    string
	decoder                 *json.Decoder
	offset, line, lineStart int
}

func (p *jsonParser) node(depth int) (*yaml.Node, bool) {
	p.seekToken()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line, Column: p.offset - p.lineStart + 1}
	token, err := p.decoder.Token()
	if err != nil || depth > value.MaxDepth {
		return nil, false
	}
	switch token := token.(type) {
	case json.Delim:
		node.Kind, node.Style = yaml.MappingNode, yaml.FlowStyle
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		return node, p.members(node, depth)
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, true
}

func (p *jsonParser) members(parent *yaml.Node, depth int) bool {
	for p.decoder.More() {
		child, ok := p.node(depth + 1)
		if !ok {
			return false
		}
		parent.Content = append(parent.Content, child)
	}
	_, err := p.decoder.Token()
	return err == nil
}

// seekToken moves the position to the start of the next token.
func (p *jsonParser) seekToken() {
	consumed := int(p.decoder.InputOffset())
	for ; p.offset < len(p.text); p.offset++ {
		c := p.text[p.offset]
		if p.offset >= consumed && !strings.ContainsRune(" \t\r\n,:", rune(c)) {
			return
		}
		if c == '\n' {
			p.line, p.lineStart = p.line+1, p.offset+1
		}
	}
}
