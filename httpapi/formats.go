package httpapi

import (
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/service"
)

var errOnlyHead = errors.New("the request wants no body")

// An output sends a body in chunks. The status goes with the first.
type output struct {
	call *call
	sent bool
}

func (o *output) started() bool { return o.sent }

// chunk sends b at once, as one HTTP chunk.
func (o *output) chunk(contentType string, b []byte) error {
	c := o.call
	c.limitSending()
	if !o.sent {
		o.sent = true
		c.header.Set("Content-Type", contentType)
		c.w.WriteHeader(http.StatusOK)
	}
	if c.r.Method == http.MethodHead {
		return errOnlyHead
	}
	if _, err := c.w.Write(b); err != nil {
		return err
	}
	if err := http.NewResponseController(c.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
}

// note returns an object with one text field.
func note(field, text string) []byte {
	return append(appendName([]byte(`{"`+field+`":`), strings.ToValidUTF8(text, "?")), '}')
}

// A document is one JSON object with all the results.
type document struct {
	output
	shape
	pending []byte
	empty   bool
}

// newDocument starts with the fields of lead, a JSON object or nil.
func newDocument(c *call, s shape, lead []byte) *document {
	start := []byte("{")
	if len(lead) > len("{}") {
		start = slices.Concat(lead[:len(lead)-1], []byte(","))
	}
	return &document{output: output{call: c}, shape: s, pending: s.appendStart(start), empty: true}
}

func (d *document) add(entries []service.Entry) error {
	if !d.empty {
		d.pending = append(d.pending, ',')
	}
	d.pending, d.empty = d.appendEntries(d.pending, entries), false
	if len(d.pending) <= maxBufferedBytes {
		return nil
	}
	full := d.pending
	d.pending = d.pending[:0]
	return d.chunk(jsonType, full)
}

func (d *document) end(continuation string) error {
	rest := appendEnd(d.pending, continuation)
	if d.sent {
		return d.chunk(jsonType, rest)
	}
	d.call.send(http.StatusOK, jsonType, rest)
	return nil
}

// report leaves the list open. With an error field added, it would parse.
func (d *document) report(string) {}

// An objectStream is a series of JSON objects. riak-js reads only one from each
// chunk, and only if nothing follows its brace.
type objectStream struct {
	output
	shape
	lead []byte
}

func (s *objectStream) send(object []byte) error {
	if !s.sent && s.lead != nil {
		if err := s.chunk(jsonType, s.lead); err != nil {
			return err
		}
	}
	return s.chunk(jsonType, object)
}

func (s *objectStream) add(entries []service.Entry) error { return s.send(s.object(entries, "")) }
func (s *objectStream) end(continuation string) error     { return s.send(s.object(nil, continuation)) }
func (s *objectStream) report(cause string)               { _ = s.send(note("error", cause)) }

// A partStream is a multipart body of JSON objects.
type partStream struct {
	output
	shape
	boundary string
}

func newPartStream(c *call, s shape) *partStream {
	return &partStream{output{call: c}, s, rand.Text()}
}

func (s *partStream) send(b []byte) error { return s.chunk("multipart/mixed;boundary="+s.boundary, b) }

func (s *partStream) part(object []byte) []byte {
	return append([]byte("\r\n--"+s.boundary+"\r\nContent-Type: "+jsonType+"\r\n\r\n"), object...)
}

func (s *partStream) closing() string { return "\r\n--" + s.boundary + "--\r\n" }

func (s *partStream) add(entries []service.Entry) error {
	return s.send(s.part(s.object(entries, "")))
}

func (s *partStream) end(continuation string) error {
	var b []byte
	if continuation != "" {
		b = s.part(note("continuation", continuation))
	}
	return s.send(append(b, s.closing()...))
}

// report ends the body too, since a reader sees no part until the delimiter after it.
func (s *partStream) report(cause string) {
	_ = s.send(append(s.part(note("error", cause)), s.closing()...))
}
