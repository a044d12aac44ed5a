package client

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/kvd/kvd/internal/api"
	"github.com/kvd/kvd/internal/failover"
	"github.com/kvd/kvd/internal/mediatype"
)

// plainPut returns a put as a request of its own, for a value that no batch can
// hold. A cluster takes such values if its limit has been raised.
func (t *task) plainPut() failover.Request {
	op, content := &t.wire, t.wire.Content
	if op.TTL == 0 && !content.Expires.IsZero() {
		// The route has only the relative form. It is kept, so that a retry is the same request.
		op.TTL = seconds(time.Until(content.Expires))
	}
	h := http.Header{}
	h.Set("Content-Type", mediatype.Join(content.MediaType, content.Charset))
	h.Set("Idempotency-Key", string(op.IdempotencyKey))
	if op.Context != "" {
		h.Set("X-Riak-Vclock", op.Context)
	}
	if op.TTL != 0 {
		h.Set("X-Kvd-TTL", op.TTL.String())
	}
	if content.Encoding != "" {
		h.Set("Content-Encoding", string(content.Encoding))
	}
	for name, value := range content.Meta {
		h.Set("X-Riak-Meta-"+name, string(value))
	}
	for name, terms := range content.Indexes {
		for _, term := range terms {
			h.Add("X-Riak-Index-"+name, string(term))
		}
	}
	for _, l := range content.Links {
		h.Add("Link", fmt.Sprintf(`</buckets%s/keys%s>; riaktag="%s"`, segment(string(l.Bucket)), segment(string(l.Key)), url.QueryEscape(string(l.Tag))))
	}
	params := url.Values{}
	for name, quorum := range map[string]api.Quorum{"w": op.W, "pw": op.PW} {
		if quorum != "" {
			params.Set(name, string(quorum))
		}
	}
	path := t.key.Bucket.path() + "/keys" + segment(t.key.Name) + "?" + params.Encode()
	return failover.Request{Method: http.MethodPut, Path: path, Header: h, Body: []byte(content.Value)}
}
