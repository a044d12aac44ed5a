package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cli/load"
)

// putTurns is how often each variant runs in a round. A machine's speed drifts by more than a feed costs, so the turns are short.
const putTurns = 20

// A putVariant is one way to run the usual puts. It has a cluster of its own, which also bears the checkpoints that its puts cause.
type putVariant struct {
	subject
	// feed is nil if nobody follows.
	feed feed

	puts, seconds, cpuSeconds float64
	events                    int
}

// measureFeedPuts runs the usual puts without a feed, with one, and with one and its follower.
func (l *lab) measureFeedPuts(ctx context.Context) error {
	if err := l.compareEtcdPuts(ctx); err != nil {
		return err
	}
	plain, plainErr := l.startKvd(ctx, 3, false)
	defer plain.close()
	fed, fedErr := l.startFeed(ctx)
	defer fed.close()
	followed, followedErr := l.startFeed(ctx)
	defer followed.close()
	if err := errors.Join(plainErr, fedErr, followedErr); err != nil {
		return err
	}
	return l.comparePuts(ctx,
		&putVariant{subject: subject{"kvd, no feed", plain.servers, plain.client(plain.urls)}},
		&putVariant{subject: subject{"kvd, a feed", fed.servers, fed.client(fed.urls)}},
		&putVariant{subject: subject{"kvd, a feed and a follower", followed.servers, followed.client(followed.urls)}, feed: followed.watch(fromNow)},
	)
}

func (l *lab) compareEtcdPuts(ctx context.Context) error {
	plain, plainErr := l.startEtcd(ctx)
	defer plain.close()
	watched, watchedErr := l.startEtcd(ctx)
	defer watched.close()
	if err := errors.Join(plainErr, watchedErr); err != nil {
		return err
	}
	return l.comparePuts(ctx,
		&putVariant{subject: subject{"etcd", plain.servers, plain.clients}},
		&putVariant{subject: subject{"etcd, a watcher", watched.servers, watched.clients}, feed: watched.watch},
	)
}

// comparePuts takes the first variant as the measure of the others.
func (l *lab) comparePuts(ctx context.Context, variants ...*putVariant) error {
	const workload = "puts beside a feed"
	for _, v := range variants {
		if err := load.Fill(ctx, v.store, l.usual(), 0); err != nil {
			return err
		}
	}
	if err := l.putInTurns(ctx, variants); err != nil {
		return err
	}
	first := variants[0]
	for _, v := range variants {
		record := func(unit string, value float64) { l.results.add(workload, unit, v.system, value) }
		record(rateUnit, v.puts/v.seconds)
		record(cpuUnit, 1e6*v.cpuSeconds/v.puts)
		if v != first {
			record("% slower", 100*(1-v.puts/v.seconds/(first.puts/first.seconds)))
			record("% fewer for the same CPU", 100*(1-v.puts/v.cpuSeconds/(first.puts/first.cpuSeconds)))
		}
		if v.feed != nil {
			record("events/put meanwhile", float64(v.events)/v.puts)
		}
	}
	return nil
}

// putInTurns fills in the variants' figures. Their servers' CPU includes what those do between their turns.
func (l *lab) putInTurns(ctx context.Context, variants []*putVariant) (err error) {
	for _, v := range variants {
		if v.feed != nil {
			stop := v.feed.follow(ctx, 0, func(keys []string, _ time.Time) { v.events += len(keys) })
			defer func() { err = errors.Join(err, stop()) }()
		}
		before := v.servers.usage()
		defer func() { v.cpuSeconds += v.servers.usage().cpuSeconds - before.cpuSeconds }()
	}
	plan, order := l.usual(), slices.Clone(variants)
	plan.Duration /= 10
	for range putTurns {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		for _, v := range order {
			before := ownCPUSeconds()
			report := load.Run(ctx, v.store, plan)
			if report.Puts.Failed > 0 {
				return fmt.Errorf("%s: %d puts failed: %s", v.system, report.Puts.Failed, report.Puts.FirstError)
			}
			v.puts, v.seconds = v.puts+report.Puts.KeysPerSecond*report.Seconds, v.seconds+report.Seconds
			v.cpuSeconds += ownCPUSeconds() - before
		}
	}
	return ctx.Err()
}
