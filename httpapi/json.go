package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const jsonType = "application/json"

func (c *call) requireJSON(what string) error {
	if mediaType, _, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); mediaType != jsonType {
		return refuse(http.StatusUnsupportedMediaType, "send %s with Content-Type: %s", what, jsonType)
	}
	return nil
}

func sendJSON[T any](c *call, document T) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	c.send(http.StatusOK, jsonType, body, []byte("\n"))
	return nil
}

// readJSON decodes a body that may have been saved by any editor. An empty
// body leaves the document as it is.
func readJSON[T any](c *call, limit int64, document *T) error {
	body, err := c.body(limit)
	if err != nil {
		return err
	}
	return decodeJSON(body, document)
}

func decodeJSON[T any](body []byte, document *T) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return badRequest("the body is not text: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(document)
	if refusal, ok := errors.AsType[*failure](err); ok {
		return refusal
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:min(syntax.Offset, int64(len(text)))], []byte("\n"))
		return badRequest("the body is not valid JSON in UTF-8: line %d: %v", line, err)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return badJSON("the body", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body goes on after its JSON object")
	}
	return nil
}

// badJSON explains why well-formed JSON does not fit.
func badJSON(what string, err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return badRequest("%s is not the JSON that this route takes: %.200s", what, strings.TrimPrefix(err.Error(), "json: "))
	case mismatch.Field == "":
		return badRequest("%s must be a JSON object, not a JSON %.40s", what, mismatch.Value)
	default:
		return badRequest("in %s, the field %.100q cannot be a JSON %.40s", what, mismatch.Field, mismatch.Value)
	}
}

// appendName appends JSON that decodes as an api.Bytes. It is ASCII, and has no
// brace inside a string: Riak's clients cut a stream into blocks of bytes, and
// then at each "}", before they parse it.
func appendName(b []byte, name string) []byte {
	if !utf8.ValidString(name) {
		return append(base64.StdEncoding.AppendEncode(append(b, `{"base64":"`...), []byte(name)), `"}`...)
	}
	b = append(b, '"')
	for _, r := range name {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ' && r <= '~' && r != '}':
			b = append(b, byte(r))
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				b = fmt.Appendf(b, `\u%04x`, unit)
			}
		}
	}
	return append(b, '"')
}
