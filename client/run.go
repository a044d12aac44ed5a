package client

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
)

// requestBytes is the size up to which operations share a request. It leaves a node's memory to other clients.
const requestBytes = 4 << 20

// A run takes a list of operations through as many requests as it needs.
type run struct {
	client  *Client
	ops     []Op
	call    *failover.Call
	pending []*task
	report  func(int, Result) bool
	stopped bool // report wants no more
}

// run reports each operation's result once, until report returns false.
func (c *Client) run(ctx context.Context, ops []Op, report func(int, Result) bool) {
	r := &run{client: c, ops: ops, call: c.pool.Begin(), report: report}
	for i, op := range ops {
		r.pending = append(r.pending, &task{index: i, key: op.Key.canonical()})
	}
	var obstacle Error
	for len(r.pending) > 0 && !r.stopped && ctx.Err() == nil {
		failed := r.send(ctx, r.next())
		r.pending = slices.DeleteFunc(r.pending, func(t *task) bool { return t.done })
		if failed == nil {
			continue
		}
		if obstacle = failed.last; r.stopped || !r.call.Retry(ctx) {
			break
		}
	}
	for _, t := range r.pending {
		if t.last.cause == nil { // its turn never came
			t.last.cause = obstacle.cause
		}
		t.interrupt(ctx.Err())
		r.fail(t, api.Result{})
	}
}

// next chooses the operations for one request. It takes one for each key: a
// node runs a later one even after an earlier has failed, whose retry would then overtake it.
func (r *run) next() (wave []*task) {
	taken, size := map[Key]bool{}, 0
	for _, t := range r.pending {
		if taken[t.key] {
			continue
		}
		if t.encoded == nil {
			if err := t.prepare(r.ops[t.index], r.client.options); err != nil {
				t.refuse(err)
				r.fail(t, api.Result{})
				continue
			}
		}
		if size += len(t.encoded); len(wave) > 0 && size > requestBytes {
			break
		}
		if wave, taken[t.key] = append(wave, t), true; len(wave) == api.MaxBatchOps {
			break
		}
	}
	return wave
}

// send makes one try, and returns a task that failed and deserves another, if there is one.
func (r *run) send(ctx context.Context, wave []*task) (failed *task) {
	if len(wave) == 0 {
		return nil
	}
	a, results := r.exchange(ctx, wave)
	for i, t := range wave {
		var result api.Result
		switch {
		case results == nil:
			t.failedWhole(a)
		case results[i].Deferred:
			t.doubtful = t.doubtful || a.Unheard
			continue
		case results[i].Status < http.StatusBadRequest, r.client.overwriting && r.ops[t.index].Verb == OpGet && results[i].Sloppy:
			r.finish(t, results[i], nil)
			continue
		default:
			result = results[i]
			t.failedInBatch(a, result)
		}
		if t.transient {
			failed = t
		} else {
			r.fail(t, result)
		}
	}
	return failed
}

// exchange returns no results if the request failed as a whole.
func (r *run) exchange(ctx context.Context, wave []*task) (failover.Answer, []api.Result) {
	body := []byte(`{"ops":[`)
	for i, t := range wave {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(body, t.encoded...)
	}
	a := r.call.Try(ctx, failover.Request{Method: http.MethodPost, Path: "/batch", Header: jsonHeader(), Body: append(body, "]}"...)})
	var answer api.BatchResults
	if a.Err != nil || a.Status != http.StatusOK || json.Unmarshal(a.Body, &answer) != nil || len(answer.Results) != len(wave) {
		return a, nil
	}
	return a, answer.Results
}

func (r *run) fail(t *task, result api.Result) {
	op := r.ops[t.index]
	r.finish(t, result, t.err(string(op.Verb)+" "+op.Key.String(), op.Verb != OpGet))
}

func (r *run) finish(t *task, result api.Result, err error) {
	t.done = true
	r.call.Progress()
	if result.Sloppy && r.client.onSloppy != nil {
		r.client.onSloppy(r.ops[t.index].Verb, r.ops[t.index].Key)
	}
	r.stopped = r.stopped || !r.report(t.index, Result{Object: decodeObject(r.ops[t.index].Key, result), Err: err})
}

func jsonHeader() http.Header { return http.Header{"Content-Type": {"application/json"}} }
