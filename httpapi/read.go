package httpapi

import (
	"crypto/sha256"
	"net/http"
	"slices"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object"
)

func (c *call) getObject() error {
	o, err := c.options(api.Get)
	if err != nil {
		return err
	}
	result, err := c.find(o)
	if err != nil {
		return err
	}
	c.setSloppy(result.Sloppy)

	values := result.Values
	if len(values) == 0 {
		if !result.Context.Clock.IsZero() {
			c.setContext(result)
			c.header.set("X-Riak-Deleted", "true")
		}
		return refuse(http.StatusNotFound, "not found")
	}
	if wanted := c.query.Get("vtag"); wanted != "" {
		i := slices.IndexFunc(values, func(s object.Sibling) bool { return vtag(s) == wanted })
		if i < 0 {
			return refuse(http.StatusNotFound, "no sibling has the vtag %.40q; read the key again", wanted)
		}
		values = values[i : i+1]
	}
	c.setContext(result)
	switch {
	case len(values) > 1:
		c.sendSiblings(result)
	case c.selective():
		c.describe(values[0])
		c.limitSending()
		serveContent(c.w, c.r, result, values[0].Content.Value)
	default:
		c.sendValue(http.StatusOK, values[0])
	}
	return nil
}

// find is read, with a second opinion on an absent key if the options ask for one.
func (c *call) find(o options) (coordinator.Result, error) {
	began := time.Now()
	result, err := c.read(o, o.timeout)
	if err == nil && result.Context.Clock.IsZero() && o.absentNodes != o.read.Nodes {
		o.read.Nodes = o.absentNodes
		return c.read(o, timeLeft(began, o.timeout))
	}
	return result, err
}

// read returns the values that the bucket's mode shows. The context still covers the rest.
func (c *call) read(o options, timeout time.Duration) (coordinator.Result, error) {
	return c.Store.Get(c.r.Context(), coordinator.Read{Key: c.key, ID: c.id, Quorums: o.read, Newest: o.lastWriteWins, Timeout: timeout})
}

// timeLeft is never zero, which a Store might take for no limit.
func timeLeft(began time.Time, timeout time.Duration) time.Duration {
	return max(timeout-time.Since(began), time.Millisecond)
}

// selective reports whether the request is a read with a condition or a range.
func (c *call) selective() bool {
	h := c.r.Header
	return (c.r.Method == http.MethodGet || c.r.Method == http.MethodHead) &&
		(h["Range"] != nil || h["If-None-Match"] != nil || h["If-Match"] != nil ||
			h["If-Modified-Since"] != nil || h["If-Unmodified-Since"] != nil)
}

func (c *call) setContext(result coordinator.Result) {
	c.header.set("X-Riak-Vclock", result.Context.Token(c.key.Bytes()))
}

// vtag names a sibling by its request, so twins have the same one.
func vtag(s object.Sibling) string { return base62(s.Stamp.Request) }

// etag returns the entity tag of one value, or of a set of siblings.
func etag(values ...object.Sibling) string {
	if len(values) == 1 {
		return `"` + vtag(values[0]) + `"`
	}
	sum := sha256.Sum256(vtagList(values))
	return `"` + base62(object.RequestID(sum[:])) + `"`
}

func lastModified(s object.Sibling) string { return s.Stamp.Time.Wall().Format(http.TimeFormat) }

// describe sets the headers of a response that is one value.
func (c *call) describe(s object.Sibling) {
	h := &c.header
	c.setMetadata(h, s)
	if len(s.Content.Indexes) > 0 {
		joinIndexTerms(h.Header)
	}
	h.set("Etag", etag(s))
	h.set("Accept-Ranges", "bytes")
	revalidate(h)
	sandbox(h)
}

// revalidate lets a cache keep a value, but not serve it without asking. The 304 brings the current context.
func revalidate(h *header) { h.set("Cache-Control", "no-cache") }

// sandbox keeps a stored page from acting as this origin, which the status page shares.
func sandbox(h *header) { h.set("Content-Security-Policy", "sandbox") }

func (c *call) sendValue(status int, s object.Sibling) {
	c.describe(s)
	c.send(status, contentType(s.Content), s.Content.Value)
}
