package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/load"
)

// A ledger is a store that gives each put a new key, so that no two changes can share an event. It counts the events.
type ledger struct {
	load.Store

	mu      sync.Mutex
	written map[string]time.Time
	events  map[string]int
	asOf    time.Time
}

func (g *ledger) Put(ctx context.Context, client int, _ []string, values [][]byte) error {
	key := rand.Text()
	err := g.Store.Put(ctx, client, []string{key}, values)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.written[key] = time.Now()
	}
	return err
}

// startLedger has one follower, which begins with every key, report to a new ledger.
func (c *kvdCluster) startLedger(ctx context.Context) (_ *ledger, stop func() error) {
	g := &ledger{Store: c.client(c.urls), written: map[string]time.Time{}, events: map[string]int{}}
	return g, c.watch(client.WatchOptions{Heartbeat: time.Second / 4}).follow(ctx, 0, func(keys []string, asOf time.Time) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.asOf = asOf
		for _, key := range keys {
			g.events[key]++
		}
	})
}

// awaitFollower waits until the follower has all that was written, and any late repeats.
func (g *ledger) awaitFollower(ctx context.Context, c *kvdCluster) error {
	wanted := time.Now().Add(time.Second)
	return c.servers[0].await(ctx, func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.asOf.Before(wanted) {
			return fmt.Errorf("the follower has got only as far as %v", g.asOf)
		}
		return nil
	})
}

// drain awaits the follower, and returns the events since the last call.
func (g *ledger) drain(ctx context.Context, c *kvdCluster) (events map[string]int, err error) {
	err = g.awaitFollower(ctx, c)
	g.mu.Lock()
	defer g.mu.Unlock()
	events, g.events = g.events, map[string]int{}
	return events, err
}

// measureFeedRepeats counts the events that a follower gets for each change, at a slow pace and a fast one.
func (l *lab) measureFeedRepeats(ctx context.Context) error {
	c, err := l.startFeed(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	g, stop := c.startLedger(ctx)
	for _, rate := range []float64{100, 2000} {
		plan := l.usual()
		plan.Rate = rate
		clear(g.written)
		load.Run(ctx, g, plan)
		events, err := g.drain(ctx, c)
		if err != nil {
			return errors.Join(err, stop())
		}
		total := 0
		for key := range g.written {
			if total += events[key]; events[key] == 0 {
				return errors.Join(fmt.Errorf("the key %s has had no event", key), stop())
			}
		}
		l.results.add("events for each change", fmt.Sprintf("at %v puts/s", rate), "kvd", float64(total)/float64(len(g.written)))
	}
	return stop()
}

// measureFeedJoin has a follower keep up with slow writes for some sweeps, and counts what a join then repeats to it.
func (l *lab) measureFeedJoin(ctx context.Context) (err error) {
	const workload, sweeps = "a node joins beside a follower", 8
	c, err := l.startFeed(ctx, "--sweep-interval", (l.duration / 5).String())
	defer c.close()
	if err != nil {
		return err
	}
	old := l.manyKeys / 50
	if err := c.fill(ctx, 0, old); err != nil {
		return err
	}
	g, stop := c.startLedger(ctx)
	defer func() { err = errors.Join(err, stop()) }()
	if err := errors.Join(c.add(ctx, nil), g.awaitFollower(ctx, c)); err != nil {
		return err
	}

	plan := l.usual()
	plan.Rate, plan.Duration = 100, patience
	writing, stopWriting := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() { load.Run(writing, g, plan) })
	began, joined, err := c.joinAfterSweeps(ctx, sweeps, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		for key := range g.events {
			g.events[key] = 1 // what was repeated so far is not the join's doing
		}
	})
	stopWriting()
	if writer.Wait(); err != nil {
		return err
	}
	events, err := g.drain(ctx, c)
	oldRepeats, newRepeats, oldest := 0, 0, time.Duration(0)
	for key, count := range events {
		switch written, recent := g.written[key]; {
		case count == 1:
		case recent:
			newRepeats, oldest = newRepeats+1, max(oldest, joined.Sub(written))
		default:
			oldRepeats++
		}
	}
	record := func(unit string, value float64) { l.results.add(workload, unit, "kvd", value) }
	record("keys from before the sweeps", float64(old))
	record("of those repeated", float64(oldRepeats))
	record(fmt.Sprintf("keys written during %d sweeps and the join", sweeps), float64(len(g.written)))
	record("of these repeated", float64(newRepeats))
	record("the oldest of them, in sweeps before the join", sweeps*float64(oldest)/float64(joined.Sub(began)))
	return err
}

// joinAfterSweeps waits for some sweeps, calls before, and has the last node join. It returns when the wait and the join began.
func (c *kvdCluster) joinAfterSweeps(ctx context.Context, sweeps uint64, before func()) (began, joined time.Time, err error) {
	first, err := c.awaitStatus(ctx, 0, func(admin.Status) bool { return true })
	if began = time.Now(); err != nil {
		return began, joined, err
	}
	// Each sweep ends with an epoch.
	if _, err := c.awaitStatus(ctx, 0, func(s admin.Status) bool { return s.Epoch >= first.Epoch+sweeps }); err != nil {
		return began, joined, err
	}
	before()
	joined = time.Now()
	_, err = c.join(ctx)
	return began, joined, err
}
