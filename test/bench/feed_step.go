package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kvd/kvd/client"
)

// stepEvents is the size of a step that is not empty.
const stepEvents = 100

// A stepper takes single steps in the feed of a cluster that holds so many keys.
type stepper struct {
	*kvdCluster
	keys   int
	reader *client.Client
	// end is the cursor after those keys.
	end string
}

// measureFeedStep times one poll among a tenth of the keys and among all, in two clusters that take turns.
func (l *lab) measureFeedStep(ctx context.Context) error {
	steppers := []*stepper{{keys: l.manyKeys / 10}, {keys: l.manyKeys}}
	for _, s := range steppers {
		var err error
		s.kvdCluster, err = l.startFeed(ctx)
		defer s.close()
		if err != nil {
			return err
		}
		if err := s.prepare(ctx); err != nil {
			return err
		}
	}
	for _, s := range steppers {
		s.settledDiskUse(ctx) // so that the steps read from tables, with no compaction beside them
		now, err := s.step(ctx, client.SinceNow)
		if err != nil {
			return err
		}
		s.end = now.Cursor
	}
	fromStart, fromEnd := func(*stepper) string { return "" }, func(s *stepper) string { return s.end }
	if err := errors.Join(l.timeSteps(ctx, steppers, "the first", fromStart, stepEvents), l.timeSteps(ctx, steppers, "empty", fromEnd, 0)); err != nil {
		return err
	}
	for _, s := range steppers {
		if err := s.fill(ctx, 0, stepEvents); err != nil {
			return err
		}
	}
	return l.timeSteps(ctx, steppers, "the last", fromEnd, stepEvents)
}

func (s *stepper) prepare(ctx context.Context) (err error) {
	if s.reader, err = client.New(client.Config{URLs: s.urls}); err != nil {
		return err
	}
	s.closers = append(s.closers, s.reader.Close)
	return s.fill(ctx, 0, s.keys)
}

func (s *stepper) step(ctx context.Context, since string) (changes client.Changes, err error) {
	for changes, err = range s.reader.Watch(ctx, client.Bucket{Name: bucket}, client.WatchOptions{Since: since, PageSize: stepEvents}) {
		break
	}
	return changes, err
}

func (l *lab) timeSteps(ctx context.Context, steppers []*stepper, kind string, since func(*stepper) string, events int) error {
	const workload = "a step of the feed"
	times := make([][]time.Duration, len(steppers))
	for end := time.Now().Add(l.duration); time.Now().Before(end); {
		for i, s := range steppers {
			start := time.Now()
			changes, err := s.step(ctx, since(s))
			if err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(start))
			if len(changes.Events) != events {
				return fmt.Errorf("%s step among %d keys has %d events, and not %d", kind, s.keys, len(changes.Events), events)
			}
		}
	}
	for i, s := range steppers {
		l.results.add(workload, kind+": median us", fmt.Sprintf("%d keys", s.keys), micros(times[i], 0.5))
	}
	return nil
}
