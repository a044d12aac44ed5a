package tasks

import (
	"context"
	"sync/atomic"
)

// maxIdle bounds the goroutines that wait for work in a Pool.
const maxIdle = 256

// A Pool runs short jobs in a group. It reuses its goroutines, because a new one
// spends more time growing its stack than most jobs take. A job never waits for one.
type Pool struct {
	group *Group
	jobs  chan func(context.Context)
	idle  atomic.Int32
}

// NewPool returns a pool that ends with its group.
func NewPool(group *Group) *Pool { return &Pool{group: group, jobs: make(chan func(context.Context))} }

// Go runs job, unless the group has been stopped.
func (p *Pool) Go(job func(context.Context)) {
	select {
	case p.jobs <- job:
	default:
		p.group.Go(func(ctx context.Context) {
			for next := job; next != nil; next = p.await(ctx) {
				next(ctx)
			}
		})
	}
}

func (p *Pool) await(ctx context.Context) func(context.Context) {
	defer p.idle.Add(-1)
	if p.idle.Add(1) > maxIdle {
		return nil
	}
	select {
	case job := <-p.jobs:
		return job
	case <-ctx.Done():
		return nil
	}
}
