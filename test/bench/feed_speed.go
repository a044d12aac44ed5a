package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cli/load"
)

// changePause lets the nodes come to rest between two changes whose events are timed.
const changePause = 5 * time.Millisecond

var fromNow = client.WatchOptions{Since: client.SinceNow}

// measureFeedLatency times the events of single puts to an otherwise idle cluster.
func (l *lab) measureFeedLatency(ctx context.Context) error {
	const workload = "a put and its event"
	e, err := l.startEtcd(ctx)
	if err == nil {
		err = l.timeEvents(ctx, row{workload, "etcd"}, e.clients, e.watch)
	}
	if e.close(); err != nil {
		return err
	}
	c, err := l.startFeed(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	return errors.Join(
		l.timeEvents(ctx, row{workload, "kvd, Watch"}, c.client(c.urls), c.watch(fromNow)),
		l.timeEvents(ctx, row{workload, "kvd, stream"}, c.client(c.urls), c.stream(time.Minute)),
	)
}

// timeEvents watches each node in turn, and puts through all three. An event may overtake
// the acknowledgement, so it also gives the time from the sending of the put.
func (l *lab) timeEvents(ctx context.Context, at row, store load.Store, f feed) error {
	type arrival struct {
		key  string
		time time.Time
	}
	var afterAck, afterSend []time.Duration
	value := make([]byte, l.usual().ValueBytes)
	_, _ = rand.Read(value) // never fails
	for node := range 3 {
		arrivals := make(chan arrival, 1<<16) // more than a run makes
		stop := f.follow(ctx, node, func(keys []string, _ time.Time) {
			for _, key := range keys {
				arrivals <- arrival{key, time.Now()}
			}
		})
		timeOne := func(through int) error {
			key, sent := rand.Text(), time.Now()
			if err := store.Put(ctx, through, []string{key}, [][]byte{value}); err != nil {
				return err
			}
			for acknowledged, late := time.Now(), time.After(10*time.Second); ; {
				select {
				case a := <-arrivals:
					if a.key == key {
						afterAck, afterSend = append(afterAck, a.time.Sub(acknowledged)), append(afterSend, a.time.Sub(sent))
						return nil
					}
				case <-late:
					return errors.New("a put has brought no event")
				}
			}
		}
		var err error
		for i, end := 0, time.Now().Add(l.duration/3); err == nil && time.Now().Before(end); i++ {
			err = timeOne(i)
			time.Sleep(changePause)
		}
		if err := errors.Join(err, stop()); err != nil {
			return err
		}
	}
	l.results.add(at.workload, "from the ack: median us", at.system, micros(afterAck, 0.5))
	l.results.add(at.workload, "p99 us", at.system, micros(afterAck, 0.99))
	l.results.add(at.workload, "from the sending: median us", at.system, micros(afterSend, 0.5))
	return nil
}

// micros returns a quantile of some times.
func micros(times []time.Duration, quantile float64) float64 {
	return slices.Sorted(slices.Values(times))[int(quantile*float64(len(times)-1))].Seconds() * 1e6
}

// A putVariant is one way to run the usual puts.
type putVariant struct {
	subject
	// feed is nil if nobody follows.
	feed feed
}

// measureFeedPuts runs the usual puts without a feed, with one, and with one and its follower.
func (l *lab) measureFeedPuts(ctx context.Context) error {
	e, err := l.startEtcd(ctx)
	if err == nil {
		err = l.comparePuts(ctx, putVariant{subject: subject{"etcd", e.servers, e.clients}}, putVariant{subject{"etcd, a watcher", e.servers, e.clients}, e.watch})
	}
	if e.close(); err != nil {
		return err
	}
	c, err := l.startFeed(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	fed := c.client(c.urls)
	c.target.Bucket = "plain"
	return l.comparePuts(ctx,
		putVariant{subject: subject{"kvd, no feed", c.servers, c.client(c.urls)}},
		putVariant{subject: subject{"kvd, a feed", c.servers, fed}},
		putVariant{subject{"kvd, a feed and a follower", c.servers, fed}, c.watch(fromNow)},
	)
}

// comparePuts runs the variants forward and then backward, so that all meet a store of the same age. The first is the measure of the others.
func (l *lab) comparePuts(ctx context.Context, variants ...putVariant) error {
	const workload = "puts beside a feed"
	plan := l.usual()
	plan.Duration /= 2
	for _, v := range variants[:2] {
		if err := load.Fill(ctx, v.store, plan, 0); err != nil {
			return err
		}
	}
	backward := slices.Clone(variants)
	slices.Reverse(backward)
	rates := map[string]float64{}
	for _, v := range slices.Concat(variants, backward) {
		events, stop := 0, func() error { return nil }
		if v.feed != nil {
			stop = v.feed.follow(ctx, 0, func(keys []string, _ time.Time) { events += len(keys) })
		}
		began := time.Now()
		rate := l.measure(ctx, v.subject, workload, plan)
		puts := rate * time.Since(began).Seconds()
		if err := stop(); err != nil {
			return err
		}
		if rates[v.system] += rate; v.feed != nil {
			l.results.add(workload, "events/put meanwhile", v.system, float64(events)/puts)
		}
	}
	for _, v := range variants[1:] {
		l.results.add(workload, "% slower", v.system, 100*(1-rates[v.system]/rates[variants[0].system]))
	}
	return ctx.Err()
}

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

// measureFeedStep times one poll, among a tenth of the keys and among all.
func (l *lab) measureFeedStep(ctx context.Context) error {
	const workload, changed = "a step of the feed", 100
	c, err := l.startFeed(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	reader, err := client.New(client.Config{URLs: c.urls})
	if err != nil {
		return err
	}
	defer reader.Close()
	step := func(since string) (changes client.Changes, err error) {
		for changes, err = range reader.Watch(ctx, client.Bucket{Name: bucket}, client.WatchOptions{Since: since, PageSize: changed}) {
			break
		}
		return changes, err
	}
	timeSteps := func(system, unit, since string) error {
		var times []time.Duration
		events := 0
		for end := time.Now().Add(l.duration / 2); time.Now().Before(end); {
			start := time.Now()
			changes, err := step(since)
			if err != nil {
				return err
			}
			times, events = append(times, time.Since(start)), events+len(changes.Events)
		}
		l.results.add(workload, unit+": median us", system, micros(times, 0.5))
		l.results.add(workload, unit+": events", system, float64(events)/float64(len(times)))
		return nil
	}
	held := 0
	for _, keys := range []int{l.manyKeys / 10, l.manyKeys} {
		if err := c.fill(ctx, held, keys); err != nil {
			return err
		}
		tasks.Sleep(ctx, 2*l.duration, nil) // for the checkpoint, so that the steps read from tables
		system := fmt.Sprintf("%d keys", keys)
		now, err := step(client.SinceNow)
		if err != nil {
			return err
		}
		err = errors.Join(timeSteps(system, "the first", ""), timeSteps(system, "empty", now.Cursor), c.fill(ctx, 0, changed), timeSteps(system, "the last", now.Cursor))
		if held = keys; err != nil {
			return err
		}
	}
	return nil
}
