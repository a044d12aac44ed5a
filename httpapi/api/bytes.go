// Package api holds the JSON documents that the HTTP server and the Go client
// exchange: batches, listings, changes and stored properties. It imports only the
// standard library, so that the client stays light.
package api

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Bytes is any sequence of bytes. In JSON it is a string if it is UTF-8, and
// otherwise {"base64":"..."}. Either form is read.
type Bytes string

// alwaysReadableBytes is the length up to which text is a string whatever its
// escapes cost. Longer text is never bigger than its base64, so that the
// largest value fits in a batch.
const alwaysReadableBytes = 64 << 10

// MarshalJSON implements json.Marshaler. It leaves the escaping of HTML to the encoder.
func (b Bytes) MarshalJSON() ([]byte, error) {
	if len(b) <= alwaysReadableBytes && !strings.ContainsFunc(string(b), mayNeedEscape) {
		return []byte(`"` + b + `"`), nil
	}
	if !utf8.ValidString(string(b)) || len(b) > alwaysReadableBytes && escapeCost(string(b)) > len(b)/3 {
		const before, after = `{"base64":"`, `"}`
		out := append(make([]byte, 0, len(before)+base64.StdEncoding.EncodedLen(len(b))+len(after)), before...)
		return append(base64.StdEncoding.AppendEncode(out, []byte(b)), after...), nil
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(string(b))
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

func mayNeedEscape(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }

// escapeCost returns the most bytes that escapes can add to text.
func escapeCost(text string) (cost int) {
	for _, r := range text {
		switch {
		case r == '"' || r == '\\' || r == '\n' || r == '\r' || r == '\t':
			cost++
		case r < ' ' || r == '<' || r == '>' || r == '&' || r == '\u2028' || r == '\u2029':
			cost += len(`\u0000`) - 1
		}
	}
	return cost
}

// ErrNotBytes says that a JSON value has neither form of Bytes.
var ErrNotBytes = errors.New(`a name or value must be a string or {"base64":"..."}`)

// UnmarshalJSON implements json.Unmarshaler. It refuses a string that is not
// Unicode, which encoding/json would quietly change.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	// The decoder has checked the syntax, so a string without escapes is its own bytes.
	if len(data) > 1 && data[0] == '"' && bytes.IndexByte(data, '\\') < 0 && utf8.Valid(data) {
		*b = Bytes(data[1 : len(data)-1])
		return nil
	}
	if bytes.HasPrefix(data, []byte("{")) {
		var fields map[string][]byte
		if err := json.Unmarshal(data, &fields); err != nil || len(fields) != 1 || fields["base64"] == nil {
			return ErrNotBytes
		}
		*b = Bytes(fields["base64"])
		return nil
	}
	var text string
	if err := json.Unmarshal(data, &text); err != nil {
		return ErrNotBytes
	}
	if strings.Contains(text, string(utf8.RuneError)) && !isUnicode(data) {
		return errors.New(`a string is not valid Unicode; write such bytes as {"base64":"..."}`)
	}
	*b = Bytes(text)
	return nil
}

// escape matches each escape in a JSON string; its group, a surrogate that lacks its partner.
var escape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f])|.)`)

func isUnicode(literal []byte) bool {
	return utf8.Valid(literal) && len(escape.ReplaceAll(literal, []byte("$1"))) == len(escape.ReplaceAll(literal, nil))
}
