package workload

import (
	"context"
	"fmt"
	"net/http"
	"strconv"

	"github.com/kvd/kvd/test/internal/history"
)

// CounterBucket holds a Run's counters, unless its Config names another. It must have allow_mult.
const CounterBucket = "counters"

func (r *Run) counter(n int) Key { return Key{Bucket: r.cfg.CounterBucket, Name: fmt.Sprint("c", n)} }

// count increments the counter that is being filled, or reads one.
func (s *Session) count() {
	cfg := &s.run.cfg
	if s.random.IntN(3) == 0 {
		if filling := int(s.run.increments.Load()) / history.CounterDigits; s.pause() {
			s.readCounter(max(0, filling-s.random.IntN(2)), pick(s.random, cfg.Quorums))
		}
		return
	}
	if s.random.Float64() < cfg.Bursts {
		s.burst()
		return
	}
	try, key := s.nextIncrement()
	var o Options
	if s.random.Float64() < cfg.Keyed {
		o.IdempotencyKey = try.Write
	}
	q := pick(s.random, cfg.Quorums)
	s.retry(o, func(s *Session) (history.Op, Response) { return s.sendCount(try, key, q, o) })
}

// addNothing writes to a counter and leaves its total alone, so the history needs no record of it.
func (s *Session) addNothing(key Key) {
	s.request(&history.Op{Kind: history.Put}, key, Default, Options{}, func(ctx context.Context, client Client, o Options) (Response, error) {
		return client.Do(ctx, http.MethodPost, key.bucketPath()+"/counters/"+key.Name, "0", o)
	})
}

func (s *Session) nextIncrement() (history.Count, Key) {
	n := int(s.run.increments.Add(1)) - 1
	return history.Count{Op: history.Op{Kind: history.Put, Write: fmt.Sprint("+", n)}, Digit: n % history.CounterDigits}, s.run.counter(n / history.CounterDigits)
}

func (s *Session) readCounter(n int, q Quorum) bool {
	op, _ := s.sendCount(history.Count{Op: history.Op{Kind: history.Get, Settled: s.settled}}, s.run.counter(n), q, Options{})
	return op.Outcome == history.OK
}

// sendCount is send for a counter.
func (s *Session) sendCount(c history.Count, key Key, q Quorum, o Options) (history.Op, Response) {
	method, body := http.MethodGet, ""
	if c.Kind == history.Put {
		method, body = http.MethodPost, strconv.FormatInt(c.Amount(), 10)
	}
	r, sent := s.request(&c.Op, key, q, o, func(ctx context.Context, client Client, o Options) (Response, error) {
		return client.Do(ctx, method, key.bucketPath()+"/counters/"+key.Name, body, o)
	})
	if !sent {
		return c.Op, r
	}
	if r.Status == http.StatusOK {
		c.Total, _ = strconv.ParseInt(r.Body, 10, 64) // the checker misses the increments in one that is no number
	}
	s.run.recordCount(c)
	return c.Op, r
}

func (r *Run) recordCount(c history.Count) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts = append(r.counts, c)
}

// Counters returns the keys of those that have been used.
func (r *Run) Counters() (used []Target) {
	for n := 0; int64(n*history.CounterDigits) < r.increments.Load(); n++ {
		used = append(used, Target{Key: r.counter(n)})
	}
	return used
}

// insistOnCounters reads every counter from a majority of its owners.
func (s *Session) insistOnCounters() error {
	for n, target := range s.run.Counters() {
		if err := s.insistOn("read "+target.String(), func() bool { return s.readCounter(n, Strict) }); err != nil {
			return err
		}
	}
	return nil
}
