package httpapi

import (
	"cmp"
	"net/http"

	"github.com/kvd/kvd/internal/service"
)

// drop is strict about its input. A path that has lost a name to an unset variable or to "..",
// or a parameter that was meant to narrow the drop, must not cost a whole bucket.
func (c *call) drop() error {
	if sent := cmp.Or(c.r.URL.RawPath, c.r.URL.EscapedPath()); sent != rawPath(c.r.URL) {
		return badRequest("the path %.200q has an empty part, so nothing was dropped; a key is at /buckets/BUCKET/keys/KEY", sent)
	}
	if name, found := c.paramBesideTimeout(); found {
		return badRequest("a drop removes every key, and takes no parameter %.40q", name)
	}
	for _, name := range append([]string{"X-Riak-Vclock"}, conditionHeaders...) {
		if len(c.r.Header.Values(name)) > 0 {
			return badRequest("a drop removes every key, and takes no header %s", name)
		}
	}
	timeout, timeoutErr := c.timeout()
	key, keyErr := c.idempotencyKey()
	if err := cmp.Or(timeoutErr, keyErr); err != nil {
		return err
	}
	if err := c.request.Drop(c.r.Context(), service.Drop{Scope: c.scope(), IdempotencyKey: key, Timeout: timeout}); err != nil {
		return err
	}
	c.send(http.StatusNoContent, plainText)
	return nil
}
