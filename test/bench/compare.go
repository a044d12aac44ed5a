package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/kvd/kvd/internal/cli/load"
)

const (
	// freezeFor outlasts etcd's election, and its timeout for a request that was passed to the frozen leader.
	freezeFor = 8 * time.Second
	batchKeys = 100
)

// compare runs the workloads that every system gets, and returns the rate of puts by 64 clients.
func (l *lab) compare(ctx context.Context, s subject) (puts float64, err error) {
	if err := load.Fill(ctx, s.store, l.usual(), 0); err != nil {
		return 0, err
	}
	run := func(workload string, clients int, reads float64) float64 {
		plan := l.usual()
		plan.Clients, plan.Reads = clients, reads
		return l.measure(ctx, s, workload, plan)
	}
	puts = run("puts, 64 clients", 64, 0)
	run("half gets, 64 clients", 64, 0.5)
	run("gets, 64 clients", 64, 1)
	run("puts, 1 client", 1, 0)
	run("gets, 1 client", 1, 1)
	return puts, ctx.Err()
}

// freeze stops one server under the puts of clients that talk only to the others.
func (l *lab) freeze(ctx context.Context, workload, system string, victim *process, others load.Store) {
	plan := l.usual()
	plan.Duration = time.Second + freezeFor
	stop := time.AfterFunc(time.Second, func() { _ = victim.cmd.Process.Signal(syscall.SIGSTOP) })
	defer stop.Stop()
	report := load.Run(ctx, others, plan)
	l.results.add(workload, "slowest put ms", system, report.Puts.Max)
	l.results.add(workload, "failed", system, float64(report.Puts.Failed))
}

func (l *lab) measureKvd(ctx context.Context) error {
	c, err := l.startKvd(ctx, 3, false)
	defer c.close()
	if err != nil {
		return err
	}
	puts, err := l.compare(ctx, c.subject())
	if err != nil {
		return err
	}
	const workload = "puts in batches of 100, 8 clients"
	l.results.add(workload, "times single puts", "kvd", l.measure(ctx, c.subject(), workload, l.batched())/puts)
	l.freeze(ctx, "one node freezes", "kvd", c.servers[0], c.client(c.urls[1:]))
	return ctx.Err()
}

func (l *lab) batched() load.Plan {
	plan := l.usual()
	plan.Clients, plan.Batch = 8, batchKeys
	return plan
}

func (l *lab) measureEtcd(ctx context.Context) error {
	c, err := l.startEtcd(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	if _, err := l.compare(ctx, subject{"etcd", c.servers, c.clients}); err != nil {
		return err
	}
	leader, followers, err := c.roles(ctx)
	if err != nil {
		return err
	}
	l.freeze(ctx, "one node freezes", "etcd", leader, followers)
	return ctx.Err()
}

func (l *lab) measureCeiling(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var started servers
	defer func() { started.kill() }()
	var urls []string
	for i := range 3 {
		address := freeAddress()
		p, err := l.spawn(self, "-serve", address)
		if err != nil {
			return err
		}
		started, urls = append(started, p), append(urls, "http://"+address)
		probe := load.NewHTTP(load.Target{URLs: urls, Bucket: bucket}, 1)
		err = p.await(ctx, func() error { return probe.Get(ctx, i, []string{"any"}) })
		if probe.Close(); err != nil {
			return err
		}
	}
	store := load.NewHTTP(load.Target{URLs: urls, Bucket: bucket}, maxClients)
	defer store.Close()
	_, err = l.compare(ctx, subject{"ceiling", started, store})
	return err
}

func serveNothing(address string) error {
	value := make([]byte, 1<<10)
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/octet-stream")
			_, _ = w.Write(value)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(http.StatusNoContent)
	}))
}
