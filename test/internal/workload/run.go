package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/history"
)

const (
	defaultTimeout = 5 * time.Second
	// minPause lets a simulated clock move on, so that a client's operations are ordered in time.
	minPause = 100 * time.Microsecond
	// finalPause is the wait between the tries of a final read.
	finalPause = 100 * time.Millisecond
)

// A Target is a key that clients work on. It must begin absent.
type Target struct {
	Key Key
	// Mode says how the bucket is set up; the workload does not set it.
	Mode history.Mode
}

// String returns the target's name in a history.
func (t Target) String() string { return t.Key.Path() }

// Targets returns n keys in a bucket of the default type.
func Targets(bucket string, mode history.Mode, n int) []Target {
	targets := make([]Target, n)
	for i := range targets {
		targets[i] = Target{Key{Bucket: bucket, Name: fmt.Sprint("k", i)}, mode}
	}
	return targets
}

// A Quorum is the parameters of a request, and what they promise.
type Quorum struct {
	Query string
	// Majority says that R and W are at least majorities; Owners that no fallback may count toward them.
	Majority, Owners bool
}

// The usual quorums.
var (
	// Default sends no parameter, and is held to every promise whatever its answers say.
	Default = Quorum{Majority: true, Owners: true}
	Sloppy  = Quorum{Query: "sloppy_quorum=true", Majority: true}
	Strict  = Quorum{Query: "sloppy_quorum=true&pr=quorum&pw=quorum", Majority: true, Owners: true}
	All     = Quorum{Query: "r=all&w=all&sloppy_quorum=true&pr=quorum&pw=quorum", Majority: true, Owners: true}
	One     = Quorum{Query: "r=1&w=1&sloppy_quorum=true"}
)

// Config describes a workload. A seed fixes each client's choices, but not their timing.
type Config struct {
	Seed uint64
	HTTP *http.Client
	// URLs returns the nodes to choose from. It is called concurrently, before each request.
	URLs func() []string
	// Targets and Mix are what clients draw from; repeat an entry to give it more weight.
	Targets []Target
	Mix     []Action
	Clients int
	// Quorums is drawn from for each read and each write. The default is Default.
	Quorums []Quorum
	// Pause is the mean wait before each request.
	Pause time.Duration
	// Timeout is each request's, on the node. The default is the node's.
	Timeout time.Duration
	// Keyed is the share of writes that carry an idempotency key. Such a write is
	// tried again, through another node if there is one, until it succeeds or
	// RetryFor has passed; now and then also after it has succeeded.
	Keyed    float64
	RetryFor time.Duration
	// Hedged is the share of keyed writes whose first try is sent through two nodes, at once or nearly so.
	Hedged float64
	// Echoed is the share of keyed writes that get one more try, at any time until RetryFor has passed.
	Echoed float64
	// Batched is the share of the tries of plain puts that travel in a batch.
	Batched float64
	// Padding is how many bytes to add to each value.
	Padding int
	// Indexed gives each value index terms, and has Finish query every bucket. Those must hold only targets.
	Indexed bool
	// Counting is how many further clients increment and read the counters in CounterBucket.
	Counting      int
	CounterBucket string
	// Bursts is the share of their increments that come as several at once. DialPB, if set, reaches
	// the Protocol Buffers of the node with a URL, and most bursts then go that way.
	Bursts float64
	DialPB func(ctx context.Context, url string) (net.Conn, error)
	// Collecting is how many further clients change and read the Sets.
	Collecting int
	// Following names, by a key in it, the bucket of each further client that keeps a copy by the bucket's
	// feed. The workload does not turn that on. Now and then a follower stays away, for up to Absence.
	Following []Key
	Absence   time.Duration
}

// A Run is a workload's clients and what they have recorded.
type Run struct {
	// Began is the zero of the history's times.
	Began time.Time

	cfg       Config
	targets   []Target
	stop      context.CancelFunc
	clients   sync.WaitGroup
	followers []*follower

	mu       sync.Mutex
	ops      []history.Op
	pages    []history.Page
	counts   []history.Count
	setOps   []history.SetOp
	restarts []Restart

	increments, additions atomic.Int64
	// operator is the session of WriteAgain.
	operator *Session
}

// Start runs the clients until Stop.
func Start(cfg Config) *Run {
	cfg.Timeout, cfg.CounterBucket = cmp.Or(cfg.Timeout, defaultTimeout), cmp.Or(cfg.CounterBucket, CounterBucket)
	if len(cfg.Quorums) == 0 {
		cfg.Quorums = []Quorum{Default}
	}
	ctx, stop := context.WithCancel(context.Background())
	r := &Run{Began: time.Now(), cfg: cfg, stop: stop}
	for _, t := range cfg.Targets {
		if !slices.Contains(r.targets, t) {
			r.targets = append(r.targets, t)
		}
	}
	for id := range cfg.Clients {
		r.clients.Go(func() {
			for s := r.newSession(ctx, id); ctx.Err() == nil; {
				pick(s.random, cfg.Mix)(s, pick(s.random, cfg.Targets))
			}
		})
	}
	for id := range cfg.Counting {
		r.clients.Go(func() {
			for s := r.newSession(ctx, cfg.Clients+1+id); ctx.Err() == nil; {
				s.count()
			}
		})
	}
	for id := range cfg.Collecting {
		r.clients.Go(func() {
			for s := r.newSession(ctx, cfg.Clients+1+cfg.Counting+id); ctx.Err() == nil; {
				s.changeSet(pick(s.random, Sets))
			}
		})
	}
	r.startFollowers(ctx)
	return r
}

// Stop returns once every client has finished its request. It may be called again.
func (r *Run) Stop() {
	r.stop()
	r.clients.Wait()
}

func (r *Run) record(op history.Op) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	op.ID = len(r.ops) + 1
	r.ops = append(r.ops, op)
	return op.ID
}

func (r *Run) recordPage(p history.Page) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pages = append(r.pages, p)
}

// Targets returns each target once.
func (r *Run) Targets() []Target { return r.targets }

// Len returns how many operations have ended.
func (r *Run) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.ops)
}

// History returns the operations that have ended. Check it only after Stop: until
// then a read may show a write that is not in it yet.
func (r *Run) History() history.History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return history.History{Ops: slices.Clone(r.ops), Pages: slices.Clone(r.pages), Counts: slices.Clone(r.counts), SetOps: slices.Clone(r.setOps)}
}

// Finish stops the clients, and adds a majority read of every key to the history,
// trying until ctx ends. Settled vouches that all hints have been delivered and all owners agree.
func (r *Run) Finish(ctx context.Context, settled bool) (history.History, error) {
	r.Stop()
	s := r.newSession(ctx, r.cfg.Clients)
	s.settled = settled
	for _, target := range r.Targets() {
		if _, err := s.insist(target); err != nil {
			return r.History(), err
		}
	}
	queried := map[string]bool{}
	for _, target := range r.Targets() {
		if bucket := target.Key.bucketPath(); r.cfg.Indexed && !queried[bucket] {
			queried[bucket] = true
			if err := s.insistOnQueries(target); err != nil {
				return r.History(), err
			}
		}
	}
	err := errors.Join(s.insistOnCounters(), s.insistOnSets(), r.finishFollowing(ctx, settled))
	return r.History(), err
}

// WriteAgain tries a write that needs no read, after Stop. It reports whether the key is one of the run's.
func (r *Run) WriteAgain(ctx context.Context, key Key) bool {
	if r.operator == nil {
		r.operator = r.newSession(ctx, r.cfg.Clients+1+r.cfg.Counting+r.cfg.Collecting)
	}
	r.operator.ctx = ctx
	if i := slices.IndexFunc(r.targets, func(t Target) bool { return t.Key == key }); i >= 0 {
		BlindPut(r.operator, r.targets[i])
		return true
	}
	if slices.Contains(Sets, key) {
		r.operator.addMember(key)
		return true
	}
	if key.Bucket == r.cfg.CounterBucket {
		r.operator.addNothing(key)
	}
	return key.Bucket == r.cfg.CounterBucket
}

// insist reads a target from a majority of its owners, however many tries that takes.
func (s *Session) insist(target Target) (seen sight, err error) {
	err = s.insistOn("read "+target.String(), func() (ok bool) {
		seen, ok = s.getAt(target, Strict)
		return ok
	})
	return seen, err
}

func (s *Session) insistOn(what string, try func() bool) error {
	for !try() {
		if !tasks.Sleep(s.ctx, finalPause, nil) {
			return fmt.Errorf("cannot %s: %s: %w", what, s.lastNote, s.ctx.Err())
		}
	}
	return nil
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
