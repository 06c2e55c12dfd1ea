// Package manual reads the pages of the manual, so that tests can run their
// commands and follow their links.
package manual

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Page is what tests need of a Markdown file.
type Page struct {
	Blocks []Block
	// Anchors names the headings, as GitHub does.
	Anchors []string
	// Links holds the destinations of inline links and images.
	Links []string
}

// Block is a fenced block of code.
type Block struct {
	// Heading is the nearest one above the block.
	Heading, Language, Text string
}

var (
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// Read parses a file.
func Read(file string) (Page, error) {
	content, err := os.ReadFile(file)
	return parse(string(content)), err
}

func parse(markdown string) (page Page) {
	var title string
	var open *Block
	for line := range strings.Lines(markdown) {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &Block{Heading: title, Language: language}
		case fence && language == "":
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += line
		default:
			if match := heading.FindStringSubmatch(line); match != nil {
				title = strings.TrimSpace(match[1])
				page.addAnchor(title)
			}
			for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
				page.Links = append(page.Links, match[1])
			}
		}
	}
	return page
}

func (p *Page) addAnchor(title string) {
	words := punctuation.ReplaceAllString(link.ReplaceAllString(strings.ToLower(title), ""), "")
	plain := strings.ReplaceAll(words, " ", "-")
	anchor := plain
	for n := 1; slices.Contains(p.Anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", plain, n)
	}
	p.Anchors = append(p.Anchors, anchor)
}
