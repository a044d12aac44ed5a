package client

import (
	"context"
	"net/http"
	"strings"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
	"github.com/kvd/kvd/internal/base/mediatype"
)

const (
	// maxPlainValueBytes is well within what a node reads of a request that it refuses.
	// With more, it could hang up before its reason was heard.
	maxPlainValueBytes = 128 << 10
	// maxPlainTextBytes keeps the path and the headers within any proxy's limits.
	maxPlainTextBytes = 512
)

// fitsPlainPut reports whether a request for the key means exactly what the operation does in a batch. It costs both ends much less.
func fitsPlainPut(op api.Op) bool {
	c := op.Content
	bare := api.Op{Verb: api.Put, Type: op.Type, Bucket: op.Bucket, Key: op.Key, Content: c, Context: op.Context, IdempotencyKey: op.IdempotencyKey}
	return op == bare && len(c.Value) <= maxPlainValueBytes && c.Items() == 0 && c.Exact == nil && c.Encoding == "" && c.Expires.IsZero() &&
		(op.Type == "" || fitsPath(op.Type)) && fitsPath(op.Bucket) && fitsPath(op.Key) &&
		fitsHeader(op.Context) && fitsHeader(string(op.IdempotencyKey)) && fitsHeader(string(c.MediaType)) && fitsHeader(c.Charset)
}

// fitsPath admits no name that needs an escape, or is a step such as "..", since proxies rewrite those.
func fitsPath(name api.Bytes) bool {
	return name != "" && name[0] != '.' && len(name) <= maxPlainTextBytes && !strings.ContainsFunc(string(name), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.:@", r)
	})
}

func fitsHeader(text string) bool {
	return len(text) <= maxPlainTextBytes && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// put tries an operation that fitsPlainPut. It is a POST because proxies repeat a PUT by
// themselves, and "not applied" for their last try would hide that the first may have been.
func (c httpCall) put(ctx context.Context, op *api.Op) (api.Result, *backend.Failure) {
	header := http.Header{
		"Content-Type":    {mediatype.Join(string(op.Content.MediaType), op.Content.Charset)},
		"Idempotency-Key": {string(op.IdempotencyKey)},
	}
	if op.Context != "" {
		header["X-Riak-Vclock"] = []string{op.Context}
	}
	path := "/buckets/" + string(op.Bucket) + "/keys/" + string(op.Key)
	if op.Type != "" {
		path = "/types/" + string(op.Type) + path
	}
	a := c.Try(ctx, failover.Request{Method: http.MethodPost, Path: path, Header: header, Body: []byte(op.Content.Value)})
	return api.Result{Status: a.Status, Sloppy: a.Header.Get("X-Kvd-Sloppy") == "true"}, expect(a, http.StatusNoContent)
}
