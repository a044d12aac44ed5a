package client

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/client/failover"
)

// request sends a request that is harmless to repeat, until accept likes an answer.
func (c *Client) request(ctx context.Context, doing string, r failover.Request, accept func(failover.Answer) bool) error {
	var h history
	for call := c.pool.Begin(); ; {
		a := call.Try(ctx, r)
		if a.Err == nil && a.Header.Get("X-Request-Id") != "" && accept(a) {
			return nil
		}
		if h.failedWhole(a); !h.transient || !call.Retry(ctx) {
			h.interrupt(ctx.Err())
			return h.err(doing, r.Method != http.MethodGet)
		}
	}
}

func fetch[T any](ctx context.Context, c *Client, doing, path string) (document T, err error) {
	err = c.request(ctx, doing, failover.Request{Method: http.MethodGet, Path: path}, func(a failover.Answer) bool {
		return a.Status == http.StatusOK && json.Unmarshal(a.Body, &document) == nil
	})
	return document, err
}

// refused returns the error of a call that was not sent.
func refused(doing string, write bool, cause error) error {
	var h history
	h.refuse(cause)
	return h.err(doing, write)
}
