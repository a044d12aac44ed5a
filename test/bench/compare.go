package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"slices"

	"github.com/kvd/kvd/internal/cli/load"
)

// natsMixes leaves out the single client, to keep the run short.
var natsMixes = []mix{manyPuts, halfGets, manyGets}

// relate adds the ratios between the figures of different experiments.
func (l *lab) relate() {
	for _, peer := range []string{"etcd", "nats"} {
		for _, w := range slices.Concat(sittings...) {
			l.results.compare(w.row(), row{w.mix.name, peer})
		}
	}
	for _, pair := range [][2]row{
		{{weakGets.name, pbDoor.name}, {manyGets.name, "nats"}},
		{{batchPuts.name, httpDoor.name}, {manyPuts.name, httpDoor.name}},
		{{manyPuts.name, goDoor.name}, {manyPuts.name, httpDoor.name}},
		{{manyPuts.name, carefulDoor.name}, {manyPuts.name, httpDoor.name}},
		// With one client, these are also the Go client's time over that of plain HTTP.
		{{largeGets.name, httpDoor.name}, {largeGets.name, goDoor.name}},
		{{largeGets.name, carefulDoor.name}, {largeGets.name, goDoor.name}},
	} {
		l.results.compare(pair[0], pair[1])
	}
	for _, s := range l.results {
		if s.system == "kvd" && (s.unit == rateUnit || s.unit == "successes/s") {
			l.results.divide(s.row, row{s.workload, "etcd"}, s.unit, s.row, "times etcd")
		}
	}
}

func (l *lab) measureKvd(ctx context.Context) error {
	for _, workloads := range sittings {
		if err := l.sit(ctx, workloads, func(c *kvdCluster, w workload) error { return c.measure(ctx, w, w.row()) }); err != nil {
			return err
		}
	}
	return nil
}

// measurePeer fills another system than kvd, and runs the mixes against it.
func (l *lab) measurePeer(ctx context.Context, s subject, mixes []mix) error {
	if err := load.Fill(ctx, s.store, l.usual(), 0); err != nil {
		return err
	}
	for _, m := range mixes {
		l.measure(ctx, s, m.name, l.plan(m))
	}
	return ctx.Err()
}

func (l *lab) measureEtcd(ctx context.Context) error {
	c, err := l.startEtcd(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	return l.measurePeer(ctx, subject{"etcd", c.servers, c.clients}, basicMixes)
}

func (l *lab) measureNATS(ctx context.Context) error {
	c, err := l.startNATS(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	return l.measurePeer(ctx, subject{"nats", c.servers, c.buckets}, natsMixes)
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
	return l.measurePeer(ctx, subject{"ceiling", started, store}, basicMixes)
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
