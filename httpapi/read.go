package httpapi

import (
	"net/http"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

func (c *call) getObject() error {
	options, err := c.options()
	if err != nil {
		return err
	}
	found, err := c.request.Get(c.r.Context(), service.Read{Key: c.key, Options: options, VTag: c.query.Get("vtag")})
	c.setSloppy(found.Sloppy)
	if found.Context != "" {
		c.header.Set("X-Riak-Vclock", found.Context)
		if len(found.Values) == 0 {
			c.header.Set("X-Riak-Deleted", "true")
		}
	}
	switch {
	case err != nil:
		return err
	case len(found.Values) > 1:
		c.sendSiblings(found)
	case c.selective():
		c.describe(found.Values[0])
		c.limitSending()
		serveContent(c.w, c.r, found, found.Values[0].Content.Value)
	default:
		c.sendValue(http.StatusOK, found.Values[0])
	}
	return nil
}

func etag(values ...object.Sibling) string { return `"` + object.ETag(values...) + `"` }

func lastModified(s object.Sibling) string { return s.Modified().Wall().Format(http.TimeFormat) }

// describe sets the headers of a response that is one value.
func (c *call) describe(s object.Sibling) {
	h := c.header
	c.setMetadata(h, s)
	if len(s.Content.Indexes) > 0 {
		joinIndexTerms(h)
	}
	h.Set("Etag", etag(s))
	h.Set("Accept-Ranges", "bytes")
	revalidate(h)
	sandbox(h)
}

// revalidate lets a cache keep a value, but not serve it without asking. The 304 brings the current context.
func revalidate(h http.Header) { h.Set("Cache-Control", "no-cache") }

// sandbox keeps a stored page from acting as this origin, which the status page shares.
func sandbox(h http.Header) { h.Set("Content-Security-Policy", "sandbox") }

func (c *call) sendValue(status int, s object.Sibling) {
	c.describe(s)
	c.send(status, s.Content.ContentType(), s.Content.Value)
}
