package cli

import (
	"strings"
	"unicode/utf8"
)

// Paragraph prints text after a lead of the given width, which may be painted.
// On a terminal it breaks lines between words, and indents them under the first.
// The text goes through Text.
func (s *Screen) Paragraph(lead string, indent int, text string) {
	s.Printf("%s", lead)
	width, column := s.Width(), indent
	for i, word := range strings.Split(Text(text), " ") {
		length := utf8.RuneCountInString(word)
		switch {
		case i == 0:
		case s.Terminal && column+1+length > width:
			s.Printf("\n%*s", indent, "")
			column = indent
		default:
			s.Printf(" ")
			column++
		}
		s.Printf("%s", word)
		column += length
	}
	s.Printf("\n")
}
