// Package local is the Go client's backend for a node in the same process. It calls
// the service directly, as a caller with every right, with no socket and no JSON.
//
// It borrows httpapi's conversions of types and statuses, so that the client behaves the
// same over both backends. Every value is copied on its way in and out,
// so neither the caller nor storage's cache can change the other's.
package local

import (
	"context"
	"errors"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/ring"
)

// Roughly what a result or a field, and a string, take in memory beside their bytes.
const resultBytes, stringBytes = 256, 16

// A Node is a running node, or one that has stopped.
type Node interface {
	Service() *service.Service
	Done() <-chan struct{}
}

// A Backend returns the node for each try.
type Backend func(context.Context) (Node, error)

// Begin implements backend.Backend.
func (b Backend) Begin() backend.Call {
	return &call{find: b, Backoff: failover.Backoff{Nodes: 1, RetryFor: backend.DefaultRetryFor}}
}

// Close implements backend.Backend. The node goes on running.
func (Backend) Close() {}

type call struct {
	failover.Backoff
	find Backend
}

// try runs work as one admitted request.
func (c *call) try(ctx context.Context, work func(*service.Request) error) *backend.Failure {
	return c.tryAs(ctx, service.Data, work)
}

func (c *call) tryAs(ctx context.Context, class service.Class, work func(*service.Request) error) *backend.Failure {
	node, err := c.find(ctx)
	if err != nil {
		return &backend.Failure{Cause: err}
	}
	caller := service.Trusted
	caller.ID = service.NewID()
	request, err := node.Service().Admit(ctx, caller, class)
	if err == nil {
		defer request.Release()
		err = work(request)
	}
	if err == nil {
		return nil
	}
	e := service.AsError(err)
	status := httpapi.StatusOf(e.Kind)
	return &backend.Failure{
		Cause: errors.New(e.Cause), Status: status, RequestID: caller.ID.String(),
		Transient: failover.Transient(status) && !stopped(node), MayHaveApplied: e.MayHaveApplied,
	}
}

// stopped ends the retries, since there is no other node to turn to.
func stopped(node Node) bool {
	select {
	case <-node.Done():
		return true
	default:
		return false
	}
}

func (c *call) Batch(ctx context.Context, ops []api.Op) ([]api.Result, *backend.Failure) {
	results := make([]api.Result, len(ops))
	return results, c.try(ctx, func(r *service.Request) error {
		// The cap lets a value of any size get as far as the check that calls it too large.
		if err := r.Hold(min(valueBytes(ops), api.MaxBatchBytes)); err != nil {
			return err
		}
		imported := make([]service.Op, len(ops))
		for i := range ops {
			imported[i] = httpapi.ImportOp(&ops[i])
		}
		return r.Batch(ctx, imported, service.Options{}, func(i int, result service.Result) int64 {
			results[i] = httpapi.ExportResult(imported[i].Verb, result)
			size := resultBytes + dataBytes(results[i].Data)
			for n, s := range result.Found.Values {
				part := &results[i].Siblings[n].Value
				*part = append([]byte{}, *part...)
				size += s.Content.Size() - len(s.Content.Value) + len(*part)
			}
			return int64(size)
		})
	})
}

// dataBytes is roughly what the value of a data type takes in memory; 0 for nil.
func dataBytes(d *api.Data) (size int) {
	if d == nil {
		return 0
	}
	if d.Register != nil {
		size = len(*d.Register)
	}
	for _, m := range d.Members {
		size += stringBytes + len(m)
	}
	for i := range d.Fields {
		size += resultBytes + dataBytes(&d.Fields[i])
	}
	return size + len(d.Name)
}

func valueBytes(ops []api.Op) (size int64) {
	for i := range ops {
		_, bytes := ops[i].Size()
		size += int64(bytes)
	}
	return size
}

func (c *call) List(ctx context.Context, q backend.Query) (page api.Listing, failure *backend.Failure) {
	query := service.Query{
		Type: q.Type, Bucket: q.Bucket, Prefix: q.Prefix, Index: q.Index, Low: q.Low, High: q.High, TermRegex: q.Regexp,
		Paging: service.Paging{MaxResults: q.PageSize, Descending: q.Descending, Continuation: q.Continuation},
	}
	collect := func(entries []service.Entry) error { //nolint:unparam // the service fixes the signature
		for _, e := range entries {
			switch {
			case q.Bucket == "":
				page.Buckets = append(page.Buckets, api.Bytes(e.Name))
			case query.HasTerms():
				page.Results = append(page.Results, api.Match{Term: api.Bytes(e.Term), Key: api.Bytes(e.Name)})
			default:
				page.Keys = append(page.Keys, api.Bytes(e.Name))
			}
		}
		return nil
	}
	failure = c.try(ctx, func(r *service.Request) (err error) {
		if q.Bucket == "" {
			page.Continuation, err = r.Buckets(ctx, q.Type, query.Paging, collect)
		} else {
			page.Continuation, err = r.Query(ctx, query, collect)
		}
		return err
	})
	return page, failure
}

func (c *call) Props(ctx context.Context, s backend.Scope) (props backend.Props, failure *backend.Failure) {
	failure = c.try(ctx, func(r *service.Request) (err error) {
		props, err = httpapi.ExportProps(r, ring.Scope(s))
		return err
	})
	return props, failure
}

func (c *call) SetProps(ctx context.Context, s backend.Scope, changes backend.Props) *backend.Failure {
	return c.try(ctx, func(r *service.Request) error {
		return r.SetProps(ctx, ring.Scope(s), httpapi.ImportProps(changes), 0)
	})
}

func (c *call) ResetProps(ctx context.Context, s backend.Scope) *backend.Failure {
	return c.try(ctx, func(r *service.Request) error { return r.ResetProps(ctx, ring.Scope(s), 0) })
}

func (c *call) StoredProps(ctx context.Context) (scopes []api.Scope, failure *backend.Failure) {
	failure = c.try(ctx, func(r *service.Request) error {
		scopes = httpapi.ExportOverrides(r)
		return nil
	})
	return scopes, failure
}
