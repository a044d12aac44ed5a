package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

const plainText = "text/plain; charset=utf-8"

// A call is one request on its way to an answer.
type call struct {
	*api
	w  http.ResponseWriter
	r  *http.Request
	id object.RequestID

	// key holds the names in the path; those that the route lacks are empty.
	key     object.Key
	oldForm bool // the path is under /riak
	query   url.Values

	lane      lane
	heldBytes int64 // taken from the lane's bodyBytes
}

func (c *call) serve() error {
	c.limitReceiving()
	if err := c.origins.Check(c.r); err != nil {
		return refuse(http.StatusForbidden, "a page from another site may not write here: %v", err)
	}
	path := rawPath(c.r.URL)
	route, names, err := c.router.match(path)
	if err != nil {
		return err
	}
	handle := route.methods.lookup(c.r.Method)
	if handle == nil {
		allow := route.methods.allow()
		c.w.Header().Set("Allow", allow)
		return refuse(http.StatusMethodNotAllowed, "this route takes %s, not %.20s", allow, c.r.Method)
	}
	if err := c.parseURL(path, names); err != nil {
		return err
	}
	switch route.class {
	case openRoute:
		return handle(c)
	case adminRoute:
		return c.admitted(c.admin, handle)
	default:
		// Without the cluster's state the node would take a known type for a
		// missing one, and a sibling bucket for last-write-wins.
		if err := c.Admin.Ready(); err != nil {
			return notReady(err)
		}
		return c.admitted(c.data, handle)
	}
}

func (c *call) parseURL(path string, names map[string]string) (err error) {
	c.oldForm = strings.HasPrefix(path, "/riak/")
	c.key = object.Key{Type: names["type"], Bucket: names["bucket"], Name: names["key"]}
	if c.key.Type == "default" {
		c.key.Type = ""
	}
	whole := c.key // a name that the route lacks is not at fault
	if whole.Bucket == "" {
		whole.Bucket = "-"
	}
	if whole.Name == "" {
		whole.Name = "-"
	}
	if err := whole.Validate(); err != nil {
		return badRequest("%v", err)
	}
	if c.r.URL.RawQuery != "" {
		if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
			return badRequest("the query string is malformed: %v", err)
		}
	}
	return nil
}

func (c *call) scope() ring.Scope { return ring.Scope{Type: c.key.Type, Bucket: c.key.Bucket} }

func (c *call) identify(id object.RequestID) {
	c.id = id
	c.w.Header().Set("X-Request-Id", id.String())
}

// single returns a header that makes no sense twice, or "".
func (c *call) single(name string) (string, error) {
	values := c.r.Header.Values(name)
	if len(values) == 0 {
		return "", nil
	}
	if len(values) > 1 {
		return "", badRequest("the request has %d %s headers; send one", len(values), name)
	}
	return values[0], nil
}

// send answers with a body, given in pieces so that values are not copied.
func (c *call) send(status int, contentType string, body ...[]byte) {
	size := 0
	for _, piece := range body {
		size += len(piece)
	}
	c.w.Header().Set("Content-Type", contentType)
	if status != http.StatusNoContent {
		c.w.Header().Set("Content-Length", strconv.Itoa(size))
	}
	c.limitSending()
	c.w.WriteHeader(status)
	if c.r.Method == http.MethodHead {
		return
	}
	for _, piece := range body {
		if _, err := c.w.Write(piece); err != nil {
			return // the client has gone
		}
	}
}

func sendJSON[T any](c *call, document T) error {
	body, err := json.Marshal(document)
	if err != nil {
		return err
	}
	c.send(http.StatusOK, "application/json", body, []byte("\n"))
	return nil
}

// readJSON decodes a body that may have been saved by any editor. An empty
// body leaves the document as it is.
func readJSON[T any](c *call, document *T) error {
	body, err := c.body(maxJSONBytes)
	if err != nil {
		return err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return badRequest("the body is not text: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(document)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:min(syntax.Offset, int64(len(text)))], []byte("\n"))
		return badRequest("the body is not valid JSON in UTF-8: line %d: %v", line, err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return badRequest("the body must be a JSON object, not a JSON %s", mismatch.Value)
		}
		return badRequest("the field %q cannot be a JSON %.40s", mismatch.Field, mismatch.Value)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return badRequest("the body is not the JSON that this route takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body goes on after its JSON object")
	}
	return nil
}
