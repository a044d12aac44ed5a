package tasks

import (
	"context"
	"slices"
	"sync"
)

// maxIdle bounds the goroutines that wait for work in a Pool.
const maxIdle = 1024

// A Pool runs short jobs in a group, on as few goroutines as it can: a stack that
// is new, or has left the processor's cache, costs more than most jobs do.
//
// While any job is queued, one worker has been called and has yet to arrive. So
// one that is running may take job after job, and no job waits for one that blocks.
type Pool struct {
	group *Group

	mu      sync.Mutex
	jobs    []func(context.Context)
	taken   int // of jobs
	called  bool
	idle    []Signal // the latest last
	stopped bool
}

// NewPool returns a pool that ends with its group.
func NewPool(group *Group) *Pool {
	p := &Pool{group: group}
	context.AfterFunc(group.ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, signal := range p.idle {
			signal.Notify()
		}
		p.idle, p.stopped = nil, true
	})
	return p
}

// Go runs job, unless the group has been stopped.
func (p *Pool) Go(job func(context.Context)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped {
		p.jobs = append(p.jobs, job)
		p.call()
	}
}

func (p *Pool) call() {
	if p.called {
		return
	}
	p.called = true
	if last := len(p.idle) - 1; last >= 0 {
		p.idle[last].Notify()
		p.idle = p.idle[:last]
	} else {
		p.group.Go(p.work)
	}
}

func (p *Pool) work(ctx context.Context) {
	signal := NewSignal()
	p.mu.Lock()
	for p.called = false; !p.stopped; {
		if job := p.take(); job != nil {
			p.mu.Unlock()
			job(ctx)
			p.mu.Lock()
			continue
		}
		if len(p.idle) >= maxIdle {
			break
		}
		p.idle = append(p.idle, signal)
		p.mu.Unlock()
		<-signal
		p.mu.Lock()
		p.called = false
	}
	p.mu.Unlock()
}

func (p *Pool) take() (job func(context.Context)) {
	if p.taken == len(p.jobs) {
		return nil
	}
	job = p.jobs[p.taken]
	if p.taken++; 2*p.taken >= len(p.jobs) {
		p.jobs, p.taken = slices.Delete(p.jobs, 0, p.taken), 0
	}
	if p.taken < len(p.jobs) {
		p.call()
	}
	return job
}
