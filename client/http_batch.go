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
	document, values := splitRaw(a)
	var answer api.BatchResults
	if a.Err != nil || a.Status != http.StatusOK || json.Unmarshal(document, &answer) != nil {
		return nil
	}
	for _, r := range answer.Results {
		if !values.fill(r.Siblings) {
			return nil
		}
	}
	if len(values.rest) > 0 {
		return nil
	}
	return answer.Results
}

// rawValues are those that follow the JSON in an answer of api.RawValuesType.
type rawValues struct {
	rest        []byte
	answerBytes int
}

func splitRaw(a failover.Answer) (document []byte, values rawValues) {
	document, values.answerBytes = a.Body, len(a.Body)
	if a.Header.Get("Content-Type") == api.RawValuesType {
		document, values.rest, _ = bytes.Cut(a.Body, []byte("\n"))
	}
	return document, values
}

// fill gives each sibling its Value, and reports whether there were enough bytes.
func (v *rawValues) fill(siblings []api.Sibling) bool {
	for i := range siblings {
		switch s := &siblings[i]; {
		case s.Size < 0 || s.Size > len(v.rest):
			return false
		case s.Size == 0:
			s.Value = []byte(s.Content.Value)
		case s.Size > v.answerBytes/2:
			s.Value, v.rest = v.rest[:s.Size:s.Size], v.rest[s.Size:]
		default: // a small value must not keep a large answer in memory
			s.Value, v.rest = bytes.Clone(v.rest[:s.Size]), v.rest[s.Size:]
		}
	}
	return true
}
