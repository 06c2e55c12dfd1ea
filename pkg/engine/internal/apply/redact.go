package apply

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	redacted = "REDACTED"
	// Shorter values would match all over a message. They are still hidden
	// wherever the API server echoes a field.
	minSecretLength = 4
	maxCauseLength  = 1024
)

var (
	// echo matches what precedes a field's value in validation errors.
	echo = regexp.MustCompile(`(Invalid|Unsupported|Duplicate) value: |Not found: `)
	// typedEcho matches a value in the errors of server-side apply's type check.
	typedEcho = regexp.MustCompile(`(?m)(, got |entries for key ).*$`)
	// parserEcho matches the character at which a value that should be JSON is not.
	parserEcho = regexp.MustCompile(`(invalid character )'(\\.[^']*|[^'])'`)
)

// redact hides in an API error every value that it echoes from a field, and
// any value of the given Secrets wherever it stands.
func redact(message string, secrets []*unstructured.Unstructured) string {
	if len(secrets) == 0 {
		return message
	}
	message = typedEcho.ReplaceAllString(hideEchoes(message), "${1}"+redacted)
	message = parserEcho.ReplaceAllString(message, "${1}"+redacted)
	for _, value := range secretValues(secrets) {
		message = strings.ReplaceAll(message, value, redacted)
	}
	return message
}

func hideEchoes(message string) string {
	var result strings.Builder
	for {
		at := echo.FindStringIndex(message)
		if at == nil {
			return result.String() + message
		}
		result.WriteString(message[:at[1]] + redacted)
		message = afterValue(message[at[1]:])
	}
}

// afterValue skips the value that starts text. If it cannot tell where that ends, it skips everything.
func afterValue(text string) string {
	if quoted, err := strconv.QuotedPrefix(text); err == nil {
		return text[len(quoted):]
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.Decode(&json.RawMessage{}) != nil {
		return ""
	}
	rest := text[decoder.InputOffset():]
	if strings.IndexAny(rest, ":,]") != 0 {
		// A value in Go's syntax, such as []string{...}, only starts like JSON.
		return ""
	}
	return rest
}

// secretValues lists each value encoded, decoded and escaped, longest first.
func secretValues(secrets []*unstructured.Unstructured) []string {
	var values []string
	for _, secret := range secrets {
		data, _ := secret.Object["data"].(map[string]any)
		for _, value := range data {
			encoded, _ := value.(string)
			decoded, _ := base64.StdEncoding.DecodeString(encoded)
			text := strings.TrimSpace(string(decoded))
			values = append(values, encoded, text, strings.Trim(strconv.Quote(text), `"`))
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < minSecretLength })
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return values
}

// Truncate cuts a message to at most limit bytes, on a character boundary.
func Truncate(message string, limit int) string {
	const ellipsis = "..."
	if len(message) <= limit {
		return message
	}
	return strings.ToValidUTF8(message[:limit-len(ellipsis)], "") + ellipsis
}
