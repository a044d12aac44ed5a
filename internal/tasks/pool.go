package tasks

import (
	"context"
	"sync"
)

// maxIdle bounds the goroutines that wait for work in a Pool.
const maxIdle = 1024

// A Pool runs short jobs in a group. It reuses its goroutines, because a new one
// spends more time growing its stack than most jobs take, and prefers the one whose
// stack is still in the processor's cache. A job never waits for one.
type Pool struct {
	group *Group

	mu      sync.Mutex
	idle    []worker
	stopped bool
}

type worker chan func(context.Context)

// NewPool returns a pool that ends with its group.
func NewPool(group *Group) *Pool {
	p := &Pool{group: group}
	context.AfterFunc(group.ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, w := range p.idle {
			close(w)
		}
		p.idle, p.stopped = nil, true
	})
	return p
}

// Go runs job, unless the group has been stopped.
func (p *Pool) Go(job func(context.Context)) {
	if w := p.take(); w != nil {
		w <- job
		return
	}
	p.group.Go(func(ctx context.Context) {
		w := make(worker, 1)
		for next := job; next != nil; next = <-w {
			if next(ctx); !p.rest(w) {
				return
			}
		}
	})
}

func (p *Pool) take() (w worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		w, p.idle = p.idle[last], p.idle[:last]
	}
	return w
}

func (p *Pool) rest(w worker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := !p.stopped && len(p.idle) < maxIdle
	if wanted {
		p.idle = append(p.idle, w)
	}
	return wanted
}
