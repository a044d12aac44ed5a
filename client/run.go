package client

import (
	"context"
	"net/http"
	"slices"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

// requestBytes is the size up to which operations share a request. It leaves a node's memory to other clients.
const requestBytes = 4 << 20

// retry repeats a request that is harmless to repeat, until it succeeds or fails for good.
func (c *Client) retry(ctx context.Context, action string, write bool, try func(backend.Call) *backend.Failure) error {
	var h history
	call := c.backend.Begin()
	for {
		failure := try(call)
		if failure == nil {
			return nil
		}
		h.add(*failure)
		if !failure.Transient || !call.Retry(ctx) {
			h.interrupt(ctx.Err())
			return h.err(action, write)
		}
	}
}

// A run takes a list of operations through as many requests as it needs.
type run struct {
	client  *Client
	call    backend.Call
	pending []*task
	report  func(int, Result) bool
	stopped bool // report has asked for no more results
}

// A task is an Op on its way.
type task struct {
	*Op
	history
	index int
	done  bool
	// request is made before the first try, so that every try has the same idempotency key.
	request *api.Op
}

// run reports each operation's result once, until report returns false.
func (c *Client) run(ctx context.Context, ops []Op, report func(int, Result) bool) {
	r := &run{client: c, call: c.backend.Begin(), report: report}
	for i := range ops {
		r.pending = append(r.pending, &task{Op: &ops[i], index: i})
	}
	var lastCause error
	for len(r.pending) > 0 && !r.stopped && ctx.Err() == nil {
		transient := r.send(ctx, r.next())
		r.pending = slices.DeleteFunc(r.pending, func(t *task) bool { return t.done })
		if transient == nil {
			continue
		}
		lastCause = transient
		if r.stopped || !r.call.Retry(ctx) {
			break
		}
	}
	for _, t := range r.pending {
		if t.last.Cause == nil { // it was never sent, because of what failed before it
			t.last.Cause = lastCause
		}
		t.interrupt(ctx.Err())
		r.fail(t, api.Result{})
	}
}

// next chooses the operations for one request, and takes at most one for each key.
// Given two puts of a key, a node would run the second even if the first had failed,
// and the retry of the first would then overwrite the second.
func (r *run) next() (tasks []*task) {
	taken, size, items := map[Key]bool{}, 0, 0
	for _, t := range r.pending {
		if taken[t.Key.canonical()] {
			continue
		}
		size += len(t.Value.Data)
		if len(tasks) == api.MaxBatchOps || len(tasks) > 0 && size > requestBytes {
			break
		}
		if t.request == nil {
			t.request, t.last.Cause = t.encode(r.client.options)
		}
		if t.request == nil {
			r.fail(t, api.Result{})
			continue
		}
		more, _ := t.request.Size()
		_, changeBytes := t.request.Update.Size()
		items, size = items+more, size+changeBytes
		if len(tasks) > 0 && (items > api.MaxBatchItems || size > requestBytes) {
			break
		}
		tasks, taken[t.Key.canonical()] = append(tasks, t), true
	}
	return tasks
}

// send makes one try. If some task failed in a way that deserves another, it returns the cause.
func (r *run) send(ctx context.Context, tasks []*task) (transient error) {
	if len(tasks) == 0 {
		return nil
	}
	requests := make([]api.Op, len(tasks))
	for i, t := range tasks {
		requests[i] = *t.request
	}
	results, failure := r.call.Batch(ctx, requests)
	for i, result := range results {
		t := tasks[i]
		switch {
		case failure != nil:
			t.add(*failure)
		case result.Deferred:
			t.mayHaveApplied = t.mayHaveApplied || result.Outcome == api.Unknown
			continue
		case result.Status < http.StatusBadRequest, r.client.overwriting && t.Verb == OpGet && result.Sloppy:
			r.finish(t, result, nil)
			continue
		default:
			t.addResult(t.Op, result)
		}
		if t.last.Transient {
			transient = t.last.Cause
		} else {
			r.fail(t, result)
		}
	}
	return transient
}

func (r *run) fail(t *task, result api.Result) {
	r.finish(t, result, t.err(string(t.Verb)+" "+t.Key.String(), !t.Verb.reads()))
}

func (r *run) finish(t *task, result api.Result, err error) {
	t.done = true
	r.call.Progress()
	if result.Sloppy && r.client.onSloppy != nil {
		r.client.onSloppy(t.Verb, t.Key)
	}
	r.stopped = r.stopped || !r.report(t.index, decodeResult(t.Op, result, err))
}
