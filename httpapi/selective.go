package httpapi

import (
	"bytes"
	"net/http"

	"github.com/kvd/kvd/internal/service"
)

// selective reports whether the request is a read with a condition or a range.
func (c *call) selective() bool {
	h := c.r.Header
	return (c.r.Method == http.MethodGet || c.r.Method == http.MethodHead) &&
		(h["Range"] != nil || h["If-None-Match"] != nil || h["If-Match"] != nil ||
			h["If-Modified-Since"] != nil || h["If-Unmodified-Since"] != nil)
}

// serveContent has net/http judge the request's conditions and range, against
// the ETag that has been set and the date since which the key is certainly unchanged.
func serveContent(w http.ResponseWriter, r *http.Request, found service.Found, content []byte) {
	http.ServeContent(keepCacheHeaders(w), r, "", found.UnchangedSince, bytes.NewReader(content))
}

// keepCacheHeaders returns a writer that sends Cache-Control and Last-Modified as they are now.
// net/http's file servers drop the first from an error, and set the second themselves.
func keepCacheHeaders(w http.ResponseWriter) http.ResponseWriter {
	return &cacheHeaders{w, w.Header().Get("Cache-Control"), w.Header().Get("Last-Modified")}
}

type cacheHeaders struct {
	http.ResponseWriter
	control, modified string
}

func (w *cacheHeaders) WriteHeader(status int) {
	h := w.Header()
	if h["Cache-Control"] == nil {
		h.Set("Cache-Control", w.control)
	}
	if h["Last-Modified"] != nil && w.modified != "" {
		h.Set("Last-Modified", w.modified)
	}
	w.ResponseWriter.WriteHeader(status)
}
