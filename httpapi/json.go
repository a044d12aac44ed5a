package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/base/mediatype"
)

const jsonType = "application/json"

func (c *call) requireJSON(what string) error {
	if mediaType, _, _ := mediatype.Split(c.r.Header.Get("Content-Type")); mediatype.Bare(mediaType) != jsonType {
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
	err := strict.Document(body, document)
	if refusal, ok := errors.AsType[*failure](err); ok {
		return refusal
	}
	if errors.Is(err, strict.ErrTooManyItems) {
		return refuse(http.StatusRequestEntityTooLarge, "%v", strict.ErrTooManyItems)
	}
	if err != nil && !errors.Is(err, strict.ErrEmpty) {
		return badRequest("the body is not the JSON that this route takes: %v", err)
	}
	return nil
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
