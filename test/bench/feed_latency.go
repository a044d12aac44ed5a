package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/kvd/kvd/client"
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
