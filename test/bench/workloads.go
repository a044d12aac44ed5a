package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/cli/load"
)

const batchKeys = 100

// A mix is a kind of load. It varies the usual plan.
type mix struct {
	name           string
	clients, batch int
	reads          float64
	// oneReplica is for gets that ask no quorum.
	oneReplica bool
}

var (
	puts       = mix{name: "puts", clients: 64}
	halfGets   = mix{name: "half", clients: 64, reads: 0.5}
	gets       = mix{name: "gets", clients: 64, reads: 1}
	weakGets   = mix{name: "gets-r1", clients: 64, reads: 1, oneReplica: true}
	lonePuts   = mix{name: "puts-1", clients: 1}
	loneGets   = mix{name: "gets-1", clients: 1, reads: 1}
	batchPuts  = mix{name: "batches", clients: 8, batch: batchKeys}
	basicMixes = []mix{puts, halfGets, gets, lonePuts, loneGets}
)

func (l *lab) plan(m mix) load.Plan {
	plan := l.usual()
	plan.Clients, plan.Reads, plan.Batch = m.clients, m.reads, max(m.batch, 1)
	return plan
}

// A door is a way into kvd.
type door struct {
	name  string
	mixes []mix
	// open returns a store that is closed with the cluster.
	open func(*kvdCluster, mix) (load.Store, error)
}

var doors = []door{
	{"http", append(slices.Clip(basicMixes), batchPuts), func(c *kvdCluster, _ mix) (load.Store, error) { return c.client(c.urls), nil }},
	{"pb", append(slices.Clip(basicMixes), weakGets), (*kvdCluster).openPB},
}

func (c *kvdCluster) openPB(m mix) (load.Store, error) {
	store, err := dialPB(c.pbs, m.clients)
	c.closers = append(c.closers, store.close)
	if m.oneReplica {
		store.r = 1
	}
	return store, err
}

// A workload is a mix through a door.
type workload struct {
	door door
	mix  mix
}

func (w workload) String() string { return w.door.name + "/" + w.mix.name }

func allWorkloads() (all []workload) {
	for _, d := range doors {
		for _, m := range d.mixes {
			all = append(all, workload{d, m})
		}
	}
	return all
}

func parseWorkloads(list string) (chosen []workload, err error) {
	all := allWorkloads()
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(w workload) bool { return w.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; see -help", name)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}

func (c *kvdCluster) measure(ctx context.Context, w workload, name, system string) error {
	store, err := w.door.open(c, w.mix)
	if err == nil {
		c.lab.measure(ctx, subject{system, c.servers, store}, name, c.lab.plan(w.mix))
	}
	return err
}
