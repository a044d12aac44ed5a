package httpapi

import (
	"bytes"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/munnerz/goautoneg"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

const (
	siblingList  = "text/plain"
	siblingParts = "multipart/mixed"
)

// sendSiblings answers 300 with the vtags of the values, or with the values themselves.
func (c *call) sendSiblings(found service.Found) {
	values := found.Values
	newest := values[len(values)-1]
	h := c.header
	h.Set("Etag", etag(values...))
	h.Set("Last-Modified", lastModified(newest))
	h.Set("Vary", "Accept")
	revalidate(h)
	sandbox(h) // some browsers render the parts
	if c.selective() && !c.conditionsHold(found) {
		return
	}

	formats := []string{siblingList, siblingParts}
	if c.r.Method == put || c.r.Method == post { // the writer asked for the body
		formats = []string{siblingParts, siblingList}
	}
	format := goautoneg.Negotiate(strings.Join(c.r.Header["Accept"], ","), formats)
	if format == "" {
		format = formats[0]
	}
	if format == siblingList {
		c.send(http.StatusMultipleChoices, siblingList, object.VTagList(values))
		return
	}
	boundary := rand.Text()
	c.send(http.StatusMultipleChoices, siblingParts+"; boundary="+boundary, c.parts(values, boundary)...)
}

// parts returns a multipart body. Unlike multipart.Writer it starts with a line
// break, without which Riak's Python client silently drops the first part.
func (c *call) parts(values []object.Sibling, boundary string) [][]byte {
	var body [][]byte
	for _, s := range values {
		h := http.Header{"Etag": {object.VTag(s)}}
		c.setMetadata(h, s)
		head := bytes.NewBufferString("\r\n--" + boundary + "\r\n")
		_ = h.Write(head) // a Buffer takes everything
		head.WriteString("\r\n")
		body = append(body, head.Bytes(), s.Content.Value)
	}
	return append(body, []byte("\r\n--"+boundary+"--\r\n"))
}

// conditionsHold has net/http judge the request's conditions against the headers
// set so far. If they do not hold, it has answered 304 or 412.
func (c *call) conditionsHold(found service.Found) bool {
	whole := c.r.Clone(c.r.Context())
	whole.Header.Del("Range")
	c.header.Set("Content-Type", plainText)
	w := &unlessOK{ResponseWriter: c.w}
	serveContent(w, whole, found, nil)
	c.header.Del("Accept-Ranges")
	return w.ok
}

// unlessOK passes on every status but 200.
type unlessOK struct {
	http.ResponseWriter
	ok bool
}

func (w *unlessOK) WriteHeader(status int) {
	w.ok = status == http.StatusOK
	if !w.ok {
		w.ResponseWriter.WriteHeader(status)
	}
}
