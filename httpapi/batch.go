package httpapi

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

// maxJoinedBytes is how much of a batch's results is worth a copy, to be sent in one write.
const maxJoinedBytes = 1 << 20

func (c *call) batch() error {
	for _, name := range append([]string{"Idempotency-Key", "X-Kvd-TTL", "X-Riak-Vclock"}, conditionHeaders...) {
		if c.r.Header.Values(name) != nil {
			return badRequest("a batch takes no %s header; each operation has its own fields", name)
		}
	}
	if err := c.requireJSON("a batch"); err != nil {
		return err
	}
	options, err := c.options()
	if err != nil {
		return err
	}
	ops, err := c.readOps()
	if err != nil {
		return err
	}
	results := make([][]byte, len(ops))
	err = c.request.Batch(c.r.Context(), ops, options, func(i int, r service.Result) int64 {
		result := ExportResult(ops[i].Verb, r)
		c.logFailure(r.ID, result.Status, result.Error)
		// Only a time outside the years 0 to 9999 could fail, and a vclock.Time is not.
		results[i], _ = json.Marshal(result)
		return int64(len(results[i]))
	})
	if err != nil {
		return err
	}
	c.send(http.StatusOK, jsonType, joinResults(results)...)
	return nil
}

// joinResults returns the JSON of an api.BatchResults, in pieces.
func joinResults(results [][]byte) [][]byte {
	pieces, comma, size := append(make([][]byte, 0, 2*len(results)+2), []byte(`{"results":[`)), []byte(","), 0
	for i, result := range results {
		if i > 0 {
			pieces = append(pieces, comma)
		}
		pieces, size = append(pieces, result), size+len(result)
	}
	pieces = append(pieces, []byte("]}\n"))
	if size <= maxJoinedBytes {
		return [][]byte{bytes.Join(pieces, nil)}
	}
	return pieces
}

// ExportResult returns what a client sees of an operation, with its own copy of the values.
func ExportResult(verb service.Verb, r service.Result) api.Result {
	out := api.Result{Status: http.StatusNoContent, Deferred: r.Deferred, Context: r.Found.Context, Chain: r.Chain, Sloppy: r.Sloppy}
	if !r.Deferred {
		out.Request = r.ID.String()
	}
	switch {
	case r.Err != nil:
		f := failureOf(r.Err)
		out.Status, out.Error, out.Chain, out.Sloppy = f.status, f.cause, f.chain, f.sloppy
		if !verb.Reads() {
			out.Outcome = f.outcome()
		}
	case verb == service.FetchData:
		out.Status, out.Context, out.Data = http.StatusOK, r.Fetched.Context, new(exportData(r.Fetched.Value))
		out.Data.Expires = r.Fetched.Expires
	case len(r.Found.Values) == 1:
		out.Status = http.StatusOK
	case len(r.Found.Values) > 1:
		out.Status = http.StatusMultipleChoices
	}
	if len(r.Found.Values) > 0 {
		out.ETag = object.ETag(r.Found.Values...)
	}
	if r.Fence != 0 && r.Err == nil {
		out.Fence = r.Fence
		if verb == service.Put {
			out.ETag = r.ID.Base62()
		}
	}
	for _, s := range r.Found.Values {
		out.Siblings = append(out.Siblings, api.Sibling{Content: exportContent(s.Content), VTag: object.VTag(s), Modified: s.Modified().Wall()})
	}
	return out
}

func exportContent(in *object.Content) api.Content {
	out := api.Content{
		Value: api.Bytes(in.Value), MediaType: api.Bytes(in.MediaType), Charset: in.Charset, Encoding: api.Bytes(in.Encoding),
		Meta: map[string]api.Bytes{}, Indexes: map[string][]api.Bytes{}, Expires: in.Expires.Time(),
	}
	for _, p := range in.Meta {
		out.Meta[p.Name] = api.Bytes(p.Value)
	}
	for _, p := range in.Indexes {
		out.Indexes[p.Name] = append(out.Indexes[p.Name], api.Bytes(p.Value))
	}
	for _, l := range in.Links {
		out.Links = append(out.Links, api.Link{Bucket: api.Bytes(l.Bucket), Key: api.Bytes(l.Key), Tag: api.Bytes(l.Tag)})
	}
	return out
}
