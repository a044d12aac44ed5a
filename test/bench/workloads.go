package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/cli/load"
)

// A mix is a kind of load. It varies the usual plan.
type mix struct {
	name           string
	clients, batch int
	reads          float64
	// oneReplica is for gets that ask no quorum.
	oneReplica bool
	// large is for a few values of 4 MiB.
	large bool
}

var (
	manyPuts   = mix{name: "puts", clients: 64}
	halfGets   = mix{name: "half", clients: 64, reads: 0.5}
	manyGets   = mix{name: "gets", clients: 64, reads: 1}
	weakGets   = mix{name: "gets-r1", clients: 64, reads: 1, oneReplica: true}
	lonePuts   = mix{name: "puts-1", clients: 1}
	loneGets   = mix{name: "gets-1", clients: 1, reads: 1}
	largeGets  = mix{name: "large-1", clients: 1, reads: 1, large: true}
	batchPuts  = mix{name: "batches", clients: 8, batch: 100}
	basicMixes = []mix{manyPuts, halfGets, manyGets, lonePuts, loneGets}
)

func (l *lab) plan(m mix) load.Plan {
	plan := l.usual()
	plan.Clients, plan.Reads, plan.Batch = m.clients, m.reads, max(m.batch, 1)
	if m.clients == 1 {
		plan.Duration /= 2
	}
	if m.large {
		plan.Keys, plan.ValueBytes = 4, 4<<20
	}
	return plan
}

// A workload is a mix through a door.
type workload struct {
	door door
	mix  mix
}

func (w workload) String() string { return w.door.name + "/" + w.mix.name }

func (w workload) row() row { return row{w.mix.name, w.door.name} }

func (d door) with(mixes ...mix) (workloads []workload) {
	for _, m := range mixes {
		workloads = append(workloads, workload{d, m})
	}
	return workloads
}

// sittings has every workload that peers are compared on. Each list gets a new cluster, as each peer does, so that all puts meet a store of the same age.
var sittings = [][]workload{
	append(httpDoor.with(basicMixes...), workload{httpDoor, batchPuts}),
	goDoor.with(manyPuts, manyGets),
	carefulDoor.with(manyPuts),
	embeddedDoor.with(manyPuts, manyGets),
	{{httpDoor, largeGets}, {goDoor, largeGets}, {carefulDoor, largeGets}},
	append(pbDoor.with(basicMixes...), workload{pbDoor, weakGets}),
}

func allWorkloads() []workload { return append(slices.Concat(sittings...), keyedIncrements) }

func parseWorkloads(list string) (chosen []workload, err error) {
	all := allWorkloads()
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(w workload) bool { return w.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; see -help", name)
		}
		chosen = append(chosen, all[i])
		if all[i].door.embeds != chosen[0].door.embeds || all[i].mix.large != chosen[0].mix.large {
			return nil, errors.New("embedded workloads, large ones and the others need clusters of their own; run them apart")
		}
	}
	return chosen, nil
}

// sit starts and fills a cluster that suits the workloads, and has each of them measured on it.
func (l *lab) sit(ctx context.Context, workloads []workload, measure func(*kvdCluster, workload) error) error {
	start := func(ctx context.Context) (*kvdCluster, error) { return l.startKvd(ctx, 3, false) }
	if workloads[0].door.embeds {
		start = l.startEmbedding
	}
	c, err := start(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	filling := l.plan(mix{clients: manyPuts.clients, large: workloads[0].mix.large})
	if err := load.Fill(ctx, c.client(c.urls), filling, 0); err != nil {
		return err
	}
	for _, w := range workloads {
		if err := errors.Join(measure(c, w), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (c *kvdCluster) measure(ctx context.Context, w workload, at row) error {
	store, err := w.door.open(c, w.mix)
	if err == nil {
		c.lab.measure(ctx, subject{at.system, c.servers, store}, at.workload, c.lab.plan(w.mix))
	}
	return err
}
