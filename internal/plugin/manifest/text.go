package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// plainText returns a file as UTF-8 with Unix line ends and no byte-order marks.
func plainText(data []byte) (string, error) {
	if bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")) {
		return "", errors.New("the file is UTF-32: save it as UTF-8")
	}
	if order, ok := utf16Order(data); ok {
		if len(data)%2 != 0 {
			return "", errors.New("the file starts as UTF-16, but is cut short or goes on in another encoding")
		}
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return "", fmt.Errorf("read UTF-16: %w", err)
		}
	}
	var text strings.Builder
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data))) {
		if number++; !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is neither UTF-8 nor UTF-16 text: save the file as UTF-8", number)
		}
		// Files that were joined with cat have a mark each.
		text.WriteString(strings.TrimLeft(line, "\ufeff"))
	}
	return text.String(), nil
}

// utf16Order goes by the byte-order mark, or else by the zero half of a first ASCII character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
