// Package load drives a store with generated requests, and measures its answers.
package load

import (
	"context"
	crand "crypto/rand"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	// zipfSkew makes the k-th most popular key about 1/k as popular as the first.
	zipfSkew = 1.01
	// valueOffsets is how many different values there are: each starts at another place in one random buffer.
	valueOffsets = 1 << 20
	// lastAnswers is how long a run that has ended waits for the requests in flight.
	lastAnswers = time.Minute
)

// A Store is what a load runs against. Clients are numbered from 0, and each makes one call at a time.
type Store interface {
	Get(ctx context.Context, client int, keys []string) error
	Put(ctx context.Context, client int, keys []string, values [][]byte) error
}

// A Plan describes a load. Every count must be positive.
type Plan struct {
	Clients, Keys, ValueBytes int
	// Batch is the keys in one request.
	Batch int
	// Reads is the share of requests that are gets, from 0 to 1.
	Reads float64
	Zipf  bool
	// Rate is the requests per second to start. With 0, a client sends its next as soon as it has an answer.
	Rate     float64
	Duration time.Duration
}

// A source makes up one client's requests.
type source struct {
	plan   Plan
	random *rand.Rand
	zipf   *rand.Zipf
	bytes  []byte
}

func (p Plan) sources() []*source {
	bytes := make([]byte, p.ValueBytes+valueOffsets)
	_, _ = crand.Read(bytes) // never fails
	sources := make([]*source, p.Clients)
	for i := range sources {
		random := rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
		sources[i] = &source{p, random, rand.NewZipf(random, zipfSkew, 1, uint64(p.Keys-1)), bytes}
	}
	return sources
}

func keyName(n int) string { return "key-" + strconv.Itoa(n) }

func (s *source) keys() []string {
	keys := make([]string, s.plan.Batch)
	for i := range keys {
		if s.plan.Zipf {
			keys[i] = keyName(int(s.zipf.Uint64()))
		} else {
			keys[i] = keyName(s.random.IntN(s.plan.Keys))
		}
	}
	return keys
}

func (s *source) values(n int) [][]byte {
	values := make([][]byte, n)
	for i := range values {
		values[i] = s.bytes[s.random.IntN(valueOffsets):][:s.plan.ValueBytes]
	}
	return values
}

// Fill writes each of the plan's keys from the given number on, once. It stops at the first failure.
func Fill(ctx context.Context, store Store, plan Plan, from int) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for client, s := range plan.sources() {
		group.Go(func() error {
			for {
				end := from + int(taken.Add(int64(plan.Batch)))
				var keys []string
				for n := end - plan.Batch; n < min(end, plan.Keys); n++ {
					keys = append(keys, keyName(n))
				}
				if len(keys) == 0 {
					return nil
				}
				if err := store.Put(ctx, client, keys, s.values(len(keys))); err != nil {
					return err
				}
			}
		})
	}
	return group.Wait()
}

// Run starts requests until the plan's time is up or stop ends, and reports once all are answered.
//
// At a fixed rate, latency counts from when a request was due, so that a store
// which holds the clients up cannot hide that by being asked less.
func Run(stop context.Context, store Store, plan Plan) Report {
	sources, gets, puts, start := plan.sources(), newTally(), newTally(), time.Now()
	stop, cancel := context.WithTimeout(stop, plan.Duration)
	defer cancel()
	ctx, abandon := context.WithCancel(context.WithoutCancel(stop))
	defer abandon()
	var scheduled, sent atomic.Int64
	var clients sync.WaitGroup
	for client, s := range sources {
		clients.Go(func() {
			for stop.Err() == nil {
				due := time.Now()
				if plan.Rate > 0 {
					after := float64(scheduled.Add(1)-1) / plan.Rate
					due = start.Add(time.Duration(after * float64(time.Second)))
					if after >= plan.Duration.Seconds() || !tasks.Sleep(stop, time.Until(due), nil) {
						return
					}
				}
				sent.Add(1)
				if s.random.Float64() < plan.Reads {
					gets.add(due, store.Get(ctx, client, s.keys()))
				} else {
					puts.add(due, store.Put(ctx, client, s.keys(), s.values(plan.Batch)))
				}
			}
		})
	}
	<-stop.Done()
	wanted := int64(plan.Rate * min(time.Since(start), plan.Duration).Seconds())
	defer time.AfterFunc(lastAnswers, abandon).Stop()
	clients.Wait()
	seconds := time.Since(start).Seconds()
	return Report{
		Seconds: seconds, Unsent: max(0, wanted-sent.Load()),
		Gets: gets.figures(plan.Batch, seconds), Puts: puts.figures(plan.Batch, seconds),
	}
}
