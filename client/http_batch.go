package client

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

func (c httpCall) Batch(ctx context.Context, ops []api.Op) ([]api.Result, *backend.Failure) {
	if len(ops) == 1 && fitsPlainPut(ops[0]) {
		result, failure := c.put(ctx, &ops[0])
		return []api.Result{result}, failure
	}
	body, count := encodeBatch(ops)
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {api.RawValuesType + ", application/json"}}
	a := c.Try(ctx, failover.Request{Method: http.MethodPost, Path: "/batch", Header: header, Body: body})
	results := decodeBatch(a)
	if len(results) != count {
		return make([]api.Result, count), failureOf(a)
	}
	if a.Unheard {
		// What this copy of the request did not apply, another may have.
		for i := range results {
			results[i].Outcome = api.Unknown
		}
	}
	return results, nil
}

// encodeBatch takes the first operation, and as many more as fit in requestBytes.
func encodeBatch(ops []api.Op) (body []byte, count int) {
	out := bytes.NewBufferString(`{"ops":[`)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, op := range ops {
		before := out.Len()
		if count > 0 {
			out.WriteByte(',')
		}
		_ = encoder.Encode(op) // only an expiry could fail, and Value.encode has checked it
		if count > 0 && out.Len() > requestBytes {
			out.Truncate(before)
			break
		}
		count++
	}
	return append(out.Bytes(), "]}"...), count
}

// decodeBatch returns nil unless the answer is a list of results.
func decodeBatch(a failover.Answer) []api.Result {
	document, values := a.Body, []byte(nil)
	if a.Header.Get("Content-Type") == api.RawValuesType {
		document, values, _ = bytes.Cut(a.Body, []byte("\n"))
	}
	var answer api.BatchResults
	if a.Err != nil || a.Status != http.StatusOK || json.Unmarshal(document, &answer) != nil {
		return nil
	}
	for _, r := range answer.Results {
		for i := range r.Siblings {
			switch s := &r.Siblings[i]; {
			case s.Size < 0 || s.Size > len(values):
				return nil
			case s.Size == 0:
				s.Value = []byte(s.Content.Value)
			case s.Size > len(a.Body)/2:
				s.Value, values = values[:s.Size:s.Size], values[s.Size:]
			default: // a small value must not keep a large answer in memory
				s.Value, values = bytes.Clone(values[:s.Size]), values[s.Size:]
			}
		}
	}
	if len(values) > 0 {
		return nil
	}
	return answer.Results
}
