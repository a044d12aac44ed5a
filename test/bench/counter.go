package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/load"
)

const (
	counterPath    = "/buckets/counters/counters/hot"
	manyIncrements = 1_000_000
)

// A hotCounter is a load.Store whose every put increments the same counter.
type hotCounter struct{ *kvdCluster }

func (h hotCounter) Get(ctx context.Context, client int, _ []string) error {
	_, err := h.call(ctx, client%len(h.urls), http.MethodGet, counterPath, "")
	return err
}

func (h hotCounter) Put(ctx context.Context, client int, _ []string, _ [][]byte) error {
	_, err := h.call(ctx, client%len(h.urls), http.MethodPost, counterPath, "1")
	return err
}

// A keyedCounter gives each increment an idempotency key.
type keyedCounter struct{ hotCounter }

func (k keyedCounter) Put(ctx context.Context, client int, _ []string, _ [][]byte) error {
	_, err := k.call(ctx, client%len(k.urls), http.MethodPost, counterPath, "1", "Idempotency-Key", rand.Text())
	return err
}

func (c *kvdCluster) allowCounters(ctx context.Context) error {
	_, err := c.call(ctx, 0, http.MethodPut, "/buckets/counters/props", `{"props":{"allow_mult":true}}`)
	return err
}

var keyedIncrements = workload{mix: manyPuts, door: door{name: "keyed-counter", open: func(c *kvdCluster, _ mix) (load.Store, error) {
	return keyedCounter{hotCounter{c}}, c.allowCounters(context.Background())
}}}

// measureCounter increments one counter a million times, and then puts to one key, and increments with idempotency keys.
func (l *lab) measureCounter(ctx context.Context) error {
	const workload = "64 clients increment one counter"
	c, err := l.startKvd(ctx, 3, false)
	defer c.close()
	if err != nil {
		return err
	}
	if err := c.allowCounters(ctx); err != nil {
		return err
	}
	var made, failed int64
	var seconds float64
	for made < manyIncrements && ctx.Err() == nil {
		report := load.Run(ctx, hotCounter{c}, l.usual())
		made, failed, seconds = made+report.Puts.Requests, failed+report.Puts.Failed, seconds+report.Seconds
		status, err := c.awaitStatus(ctx, 0, func(admin.Status) bool { return true })
		if err != nil {
			return err
		}
		l.results.add(workload, "bytes after each run", "kvd", float64(status.Bytes))
	}
	total, err := c.call(ctx, 0, http.MethodGet, counterPath, "")
	if n, _ := strconv.ParseInt(string(total), 10, 64); err != nil || n > made || n < made-failed {
		return fmt.Errorf("counted to %q in %d increments, of which %d failed: %w", total, made, failed, err)
	}
	plan := l.usual()
	plan.Keys = 1
	puts := l.measure(ctx, c.subject(), "puts to one key, beside the counter", plan)
	l.results.add(workload, "increments/s", "kvd", float64(made)/seconds)
	l.results.add(workload, "times puts to one key", "kvd", float64(made)/seconds/puts)
	l.results.add(workload, "failed", "kvd", float64(failed))
	return errors.Join(c.measure(ctx, keyedIncrements, row{workload + ", with keys", "kvd"}), ctx.Err())
}
