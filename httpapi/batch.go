package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"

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
	if err := cmp.Or(c.refuseMisplaced(notInBatches, notInWrites), c.requireJSON("a batch")); err != nil {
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
	raw := strings.HasPrefix(c.r.Header.Get("Accept"), api.RawValuesType)
	if raw && len(ops) == 1 && options == (service.Options{}) && isBareGet(ops[0]) {
		c.getAlone(ops[0])
		return nil
	}
	results := make([]encodedResult, len(ops))
	err = c.request.Batch(c.r.Context(), ops, options, func(i int, r service.Result) int64 {
		result := ExportResult(ops[i].Verb, r)
		c.logFailure(r.ID, result.Status, result.Error)
		results[i] = encodeResult(result, raw)
		// A value may be a small part of its record, whose memory the batch has no longer reserved.
		results[i].values = [][]byte{bytes.Join(results[i].values, nil)}
		return int64(results[i].size)
	})
	if err != nil {
		return err
	}
	contentType := jsonType
	if raw {
		contentType = api.RawValuesType
	}
	c.send(http.StatusOK, contentType, joinResults(results)...)
	return nil
}

func isBareGet(op service.Op) bool {
	return reflect.DeepEqual(op, service.Op{Verb: service.Get, Write: service.Write{Key: op.Key, Options: op.Options}})
}

// getAlone answers a batch of one get, as the Go client sends for each Get. Like a plain
// get it keeps its record's memory reserved until it has answered, and so copies no large value.
func (c *call) getAlone(op service.Op) {
	found, err := c.request.Get(c.r.Context(), service.Read{Key: op.Key, Options: op.Options})
	r := service.Result{Written: service.Written{ID: c.caller.ID, Found: found, Sloppy: found.Sloppy}}
	if err != nil {
		r.Err = service.AsError(err)
	}
	result := ExportResult(op.Verb, r)
	c.logFailure(r.ID, result.Status, result.Error)
	c.send(http.StatusOK, api.RawValuesType, joinResults([]encodedResult{encodeResult(result, true)})...)
}

type encodedResult struct {
	json []byte
	// values follow the JSON of all results.
	values [][]byte
	// size is the bytes of both.
	size int
}

func encodeResult(result api.Result, raw bool) (e encodedResult) {
	for i := range result.Siblings {
		if s := &result.Siblings[i]; raw {
			s.Size, e.values, e.size = len(s.Value), append(e.values, s.Value), e.size+len(s.Value)
		} else {
			s.Content.Value = api.Bytes(s.Value)
		}
	}
	e.json, _ = json.Marshal(result) // only a time outside the years 0 to 9999 could fail, and a vclock.Time is not
	e.size += len(e.json)
	return e
}

// joinResults returns the JSON of an api.BatchResults and any raw values, in pieces.
func joinResults(results []encodedResult) [][]byte {
	pieces, comma, size := append(make([][]byte, 0, 3*len(results)+2), []byte(`{"results":[`)), []byte(","), 0
	for i, result := range results {
		if i > 0 {
			pieces = append(pieces, comma)
		}
		pieces, size = append(pieces, result.json), size+result.size
	}
	pieces = append(pieces, []byte("]}\n"))
	for _, result := range results {
		pieces = append(pieces, result.values...)
	}
	if size <= maxJoinedBytes {
		return [][]byte{bytes.Join(pieces, nil)}
	}
	return pieces
}

// ExportResult returns what a client sees of an operation. Each sibling's Value is the node's own, and must not be changed.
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
	out.Siblings, out.ETag = exportSiblings(r.Found.Values)
	if r.Fence != 0 && r.Err == nil {
		out.Fence = r.Fence
		if verb == service.Put {
			out.ETag = r.ID.Base62()
		}
	}
	if r.Part != nil {
		for i := range out.Siblings {
			s := &out.Siblings[i]
			s.Value, s.WholeSize = r.Part.Of(s.Value), new(int64(len(s.Value)))
		}
	}
	return out
}

// exportSiblings also returns the values' ETag, if there are any.
func exportSiblings(values []object.Sibling) (siblings []api.Sibling, etag string) {
	if len(values) == 0 {
		return nil, ""
	}
	for _, s := range values {
		siblings = append(siblings, api.Sibling{
			Content: exportContent(s.Content), Value: s.Content.Value, VTag: object.VTag(s), Modified: s.Modified().Wall(),
		})
	}
	return siblings, object.ETag(values...)
}

// exportContent leaves the value out.
func exportContent(in *object.Content) api.Content {
	out := api.Content{
		MediaType: api.Bytes(in.MediaType), Charset: in.Charset, Encoding: api.Bytes(in.Encoding),
		Indexes: map[string][]api.Bytes{}, Expires: in.Expires.Time(), Exact: ExportExact(in.Exact),
	}
	if len(in.Meta) > 0 {
		out.Meta = make(map[string]api.Bytes, len(in.Meta))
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
