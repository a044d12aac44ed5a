package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
)

// measureFeedIdle counts what watchers of a bucket that does not change cost all three nodes together.
// It takes one heartbeat, which with the usual duration is a watcher's default of a minute.
func (l *lab) measureFeedIdle(ctx context.Context) error {
	heartbeat := min(12*l.duration, 5*time.Minute)
	workload := fmt.Sprintf("%d idle watchers, for %v", l.watchers, heartbeat)
	e, err := l.startEtcd(ctx)
	if err == nil {
		err = l.idle(ctx, row{workload, "etcd"}, e.servers, e.watch, heartbeat/4) // it has no heartbeat to wait for
	}
	if e.close(); err != nil {
		return err
	}
	c, err := l.startFeed(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	watch := c.watch(client.WatchOptions{Since: client.SinceNow, Heartbeat: heartbeat})
	anyNode := func(ctx context.Context, _ int, got func([]string, time.Time)) error { return watch(ctx, -1, got) }
	return errors.Join(
		l.idle(ctx, row{workload, "kvd, Watch"}, c.servers, anyNode, heartbeat),
		l.idle(ctx, row{workload, "kvd, stream"}, c.servers, c.stream(heartbeat), heartbeat),
	)
}

func (l *lab) idle(ctx context.Context, at row, s servers, f feed, period time.Duration) (err error) {
	percentOfCore := func(period time.Duration) float64 {
		before := s.usage()
		tasks.Sleep(ctx, period, nil)
		return 100 * (s.usage().cpuSeconds - before.cpuSeconds) / period.Seconds()
	}
	without := percentOfCore(period / 4)
	for i := range l.watchers {
		stop := f.follow(ctx, i%len(s), func([]string, time.Time) {})
		defer func() { err = errors.Join(err, stop()) }()
	}
	with := percentOfCore(period)
	l.results.add(at.workload, "% of a core without", at.system, without)
	l.results.add(at.workload, "with", at.system, with)
	l.results.add(at.workload, "for the watchers", at.system, with-without)
	return ctx.Err()
}
