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

// freezeFor outlasts etcd's election, and its timeout for a request that was passed to the frozen leader.
const freezeFor = 8 * time.Second

// compare runs the workloads that every system gets.
func (l *lab) compare(ctx context.Context, s subject) error {
	if err := load.Fill(ctx, s.store, l.usual(), 0); err != nil {
		return err
	}
	for _, m := range basicMixes {
		l.measure(ctx, s, m.name, l.plan(m))
	}
	return ctx.Err()
}

// relate adds the ratios between the figures of different experiments.
func (l *lab) relate() {
	for _, w := range allWorkloads() {
		l.results.compare(row{w.mix.name, w.door.name}, row{w.mix.name, "etcd"}, "etcd")
	}
	l.results.compare(row{batchPuts.name, "http"}, row{puts.name, "http"}, "single puts")
	for _, s := range l.results {
		if s.system == "kvd" && (s.unit == rateUnit || s.unit == "successes/s") {
			l.results.divide(s.row, row{s.workload, "etcd"}, s.unit, "x etcd")
		}
	}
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
	if err := c.fill(ctx, 0, l.usual().Keys); err != nil {
		return err
	}
	for _, w := range allWorkloads() {
		if err := c.measure(ctx, w, w.mix.name, w.door.name); err != nil {
			return err
		}
	}
	l.freeze(ctx, "one node freezes", "kvd", c.servers[0], c.client(c.urls[1:]))
	return ctx.Err()
}

func (l *lab) measureEtcd(ctx context.Context) error {
	c, err := l.startEtcd(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	if err := l.compare(ctx, subject{"etcd", c.servers, c.clients}); err != nil {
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
	return l.compare(ctx, subject{"ceiling", started, store})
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
