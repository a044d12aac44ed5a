package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/kvd/kvd/internal/cli/load"
)

// handoffKeys is enough for a move to take longer than agreeing on it.
const handoffKeys = 100_000

// measureHandoff has a fourth node join an idle cluster, and then one at half load.
func (l *lab) measureHandoff(ctx context.Context) error {
	const idle, busy = "a node joins", "a node joins at half load"
	plan := l.usual()
	plan.Keys = handoffKeys
	var puts float64
	err := l.withJoiner(ctx, func(c *kvdCluster, store load.Store) error {
		puts = load.Run(ctx, store, plan).Puts.KeysPerSecond
		rate, err := c.join(ctx)
		l.results.add(idle, "keys/s", "kvd", rate)
		l.results.add(idle, "times single puts", "kvd", rate/puts)
		return err
	})
	if err != nil {
		return err
	}
	return l.withJoiner(ctx, func(c *kvdCluster, store load.Store) error {
		// For about as long as the move takes, so that both meet checkpoints and compactions.
		plan.Rate, plan.Duration = puts/2, 3*l.duration
		usual := load.Run(ctx, store, plan).Puts
		moving, stop := context.WithCancel(ctx)
		plan.Duration = patience
		reports := make(chan load.Report)
		go func() { reports <- load.Run(moving, store, plan) }()
		rate, err := c.join(ctx)
		stop()
		during := (<-reports).Puts
		l.results.add(busy, "keys/s", "kvd", rate)
		l.results.add(busy, "p99 ms before", "kvd", usual.P99)
		l.results.add(busy, "p99 ms", "kvd", during.P99)
		l.results.add(busy, "times p99 before", "kvd", during.P99/usual.P99)
		l.results.add(busy, "failed", "kvd", float64(during.Failed))
		return err
	})
}

// withJoiner runs f on three full nodes, beside which a fourth is alone and empty.
func (l *lab) withJoiner(ctx context.Context, f func(*kvdCluster, load.Store) error) error {
	c, err := l.startKvd(ctx, 3, false)
	defer c.close()
	if err != nil {
		return err
	}
	store := c.client(c.urls)
	if err := c.fill(ctx, 0, handoffKeys); err != nil {
		return err
	}
	if err := c.add(ctx, nil); err != nil {
		return err
	}
	return f(c, store)
}

// join returns the keys that the last node received for each second from the command until the ring had settled.
func (c *kvdCluster) join(ctx context.Context) (float64, error) {
	joiner, start := len(c.servers)-1, time.Now()
	if _, err := c.call(ctx, joiner, http.MethodPost, "/admin/join", fmt.Sprintf(`{"peer":%q}`, c.peers[0])); err != nil {
		return 0, err
	}
	status, err := c.awaitStatus(ctx, joiner, c.settled)
	return float64(status.Keys) / time.Since(start).Seconds(), err
}
