package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/history"
)

const (
	// grace is how much longer than its timeout a client waits for an answer.
	grace = 2 * time.Second
	// maxHedgeLag bounds the time between the two tries of a hedged write. A third of them have none.
	maxHedgeLag = 20 * time.Millisecond
	// repeatOneIn is how rarely a keyed write that has succeeded is sent again, as if the answer had been lost.
	repeatOneIn = 8
)

// A Session is one client of a Run. It makes one request at a time, unless it hedges, and records each.
type Session struct {
	run *Run
	// ctx ends when the client should begin nothing more.
	ctx     context.Context
	id      int
	random  *rand.Rand
	settled bool

	writes            int
	seen              map[Target]sight
	lastURL, lastNote string
	// onlyURL, if set, is the node for all requests.
	onlyURL string
}

// A sight is what a read found. The zero sight is no read at all.
type sight struct {
	op            int
	context, etag string
	// bodies holds each value: the name of its write, a space, and a payload.
	bodies []string
}

func (r *Run) newSession(ctx context.Context, id int) *Session {
	return &Session{run: r, ctx: ctx, id: id, random: rand.New(rand.NewPCG(r.cfg.Seed, uint64(id))), seen: map[Target]sight{}}
}

// pause waits before a request, and reports whether the client should go on.
func (s *Session) pause() bool {
	return tasks.Sleep(s.ctx, minPause+time.Duration(s.random.Float64()*2*float64(s.run.cfg.Pause)), nil)
}

func (s *Session) get(target Target) (sight, bool) {
	if !s.pause() {
		return sight{}, false
	}
	return s.getAt(target, pick(s.random, s.run.cfg.Quorums))
}

func (s *Session) getAt(target Target, q Quorum) (sight, bool) {
	op, r := s.send(history.Op{Kind: history.Get, Settled: s.settled}, target, q, "", Options{})
	if op.Outcome != history.OK {
		return sight{}, false
	}
	s.seen[target] = sight{op.ID, r.Context, r.Header.Get("ETag"), r.Values}
	return s.seen[target], true
}

// write puts a new value with the payload, or deletes, with the context of basis.
func (s *Session) write(kind history.Kind, target Target, basis sight, payload string) {
	s.writeAs(history.Op{Kind: kind}, target, basis, payload)
}

// writeAs is write, with the kind, condition and TTL of try.
func (s *Session) writeAs(try history.Op, target Target, basis sight, payload string) {
	cfg := &s.run.cfg
	q, d := pick(s.random, cfg.Quorums), s.draft(try, target, basis, payload)
	plainPut := try.Kind == history.Put && try.If == "" && try.TTL == 0
	s.retry(d.options, func(s *Session) (history.Op, Response) {
		if plainPut && cfg.Batched > 0 && s.random.Float64() < cfg.Batched {
			return s.sendBatch(q, d)
		}
		return s.send(d.try, target, q, d.body, d.options)
	})
}

// A draft is what all the tries of a write have in common.
type draft struct {
	try     history.Op
	target  Target
	body    string
	options Options
}

func (s *Session) draft(try history.Op, target Target, basis sight, payload string) draft {
	cfg := &s.run.cfg
	s.writes++
	try.Write = fmt.Sprintf("%d.%d", s.id, s.writes)
	o := Options{Context: basis.context, Header: http.Header{}}
	if basis.context != "" || try.If == history.IfUnchanged {
		try.Basis = basis.op
	}
	switch try.If {
	case history.IfAbsent:
		o.Header.Set("If-None-Match", "*")
	case history.IfPresent:
		o.Header.Set("If-Match", "*")
	case history.IfUnchanged:
		o.Header.Set("If-Match", basis.etag)
	}
	if try.TTL > 0 {
		o.Header.Set("X-Kvd-TTL", fmt.Sprint(try.TTL.Seconds()))
	}
	if cfg.Indexed && try.Kind == history.Put {
		try.Terms = s.newTerms(try.Write)
		o.Header.Set(indexHeader, strings.Join(try.Terms, ", "))
	}
	if s.random.Float64() < cfg.Keyed {
		o.IdempotencyKey = try.Write
	}
	return draft{try, target, try.Write + " " + payload, o}
}

// retry makes the tries of a write: one, unless it has an idempotency key.
func (s *Session) retry(o Options, try func(*Session) (history.Op, Response)) {
	cfg := &s.run.cfg
	for deadline := (time.Time{}); s.pause(); {
		if deadline.IsZero() {
			deadline = time.Now().Add(cfg.RetryFor)
			if o.IdempotencyKey != "" && cfg.Hedged > 0 && s.random.Float64() < cfg.Hedged {
				s.hedge(func(other *Session) { try(other) })
			}
			if o.IdempotencyKey != "" && cfg.Echoed > 0 && s.random.Float64() < cfg.Echoed {
				s.echo(func(other *Session) { try(other) })
			}
		} else if time.Now().After(deadline) {
			return
		}
		op, r := try(s)
		final := op.Outcome == history.OK || r.Status != 0 && r.Status < http.StatusInternalServerError
		if o.IdempotencyKey == "" || final && s.random.IntN(repeatOneIn) > 0 {
			return
		}
	}
}

// fork returns a session for a request that the same client makes beside its others.
func (s *Session) fork() *Session {
	return &Session{run: s.run, ctx: s.ctx, id: s.id, random: rand.New(rand.NewPCG(s.random.Uint64(), 0))}
}

// hedge makes a request beside the client's next, and does not wait for it.
func (s *Session) hedge(send func(*Session)) {
	other := s.fork()
	lag := time.Duration(max(0, 1.5*s.random.Float64()-0.5) * float64(maxHedgeLag))
	s.run.clients.Go(func() {
		time.Sleep(lag)
		send(other)
	})
}

// echo is hedge with a long lag, after which the write has often been replaced.
func (s *Session) echo(send func(*Session)) {
	other := s.fork()
	lag := time.Duration(s.random.Float64() * s.random.Float64() * float64(s.run.cfg.RetryFor))
	s.run.clients.Go(func() {
		if tasks.Sleep(s.ctx, lag, nil) {
			send(other)
		}
	})
}

// nextURL prefers another node than the last, so that retries and reads after writes cross nodes.
func (s *Session) nextURL() string {
	if s.onlyURL != "" {
		return s.onlyURL
	}
	urls := s.run.cfg.URLs()
	if others := slices.DeleteFunc(slices.Clone(urls), func(url string) bool { return url == s.lastURL }); len(others) > 0 {
		s.lastURL = pick(s.random, others)
	}
	return s.lastURL
}

// request makes one call to a node, if there is any, and notes in op how it went.
func (s *Session) request(op *history.Op, key Key, q Quorum, o Options, call func(context.Context, Client, Options) (Response, error)) (r Response, sent bool) {
	trip, sent := s.travel(q, func(ctx context.Context, client Client, query string) (err error) {
		o.Query = query
		r, err = call(ctx, client, o)
		return err
	})
	if sent {
		s.note(op, key, q, trip, r)
	}
	return r, sent
}

// A trip is one call to a node.
type trip struct {
	url        string
	start, end time.Duration
	err        error
}

func (s *Session) travel(q Quorum, call func(ctx context.Context, client Client, query string) error) (t trip, sent bool) {
	cfg := &s.run.cfg
	client := Client{cfg.HTTP, s.nextURL()}
	if client.URL == "" {
		s.lastNote = "there is no node to ask"
		return t, false
	}
	// A request outlives Stop, or every run would end in unknown outcomes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), cfg.Timeout+grace)
	defer cancel()
	start := time.Since(s.run.Began)
	err := call(ctx, client, fmt.Sprintf("%s&timeout=%d", q.Query, cfg.Timeout.Milliseconds()))
	return trip{client.URL, start, time.Since(s.run.Began), err}, true
}

func (s *Session) note(op *history.Op, key Key, q Quorum, t trip, r Response) {
	op.Start, op.End = t.start, t.end
	op.Client, op.Key, op.Node, op.RequestID = s.id, key.Path(), t.url, r.RequestID
	op.Outcome, op.Note = judge(op.Kind, r, t.err)
	// Only a success says whether a fallback counted.
	op.Majority = q.Owners || q.Majority && op.Outcome == history.OK && !r.Sloppy
	op.Sloppy = !q.Owners && (op.Outcome != history.OK || r.Sloppy)
	s.lastNote = op.Note
}

// send makes one request on a target, and records it.
func (s *Session) send(op history.Op, target Target, q Quorum, body string, o Options) (history.Op, Response) {
	r, sent := s.request(&op, target.Key, q, o, func(ctx context.Context, client Client, o Options) (Response, error) {
		switch op.Kind {
		case history.Get:
			return client.Get(ctx, target.Key, o)
		case history.Put:
			return client.Put(ctx, target.Key, body, o)
		}
		return client.Delete(ctx, target.Key, o)
	})
	if !sent {
		return op, r
	}
	op.Mode = target.Mode
	if op.If != "" {
		// A condition needs a majority of the owners, whatever the quorums say.
		op.Majority, op.Sloppy, op.Refused = true, false, r.Status == http.StatusPreconditionFailed
		op.Fence, _ = strconv.ParseInt(r.Header.Get("X-Kvd-Fence"), 10, 64) // the checker misses one that is 0
	}
	op.Modified, _ = http.ParseTime(r.Header.Get("Last-Modified")) // most answers have none
	for _, body := range r.Values {
		name, _, _ := strings.Cut(body, " ")
		op.Values = append(op.Values, name)
	}
	op.ID = s.run.record(op)
	return op, r
}

func judge(kind history.Kind, r Response, err error) (outcome history.Outcome, note string) {
	switch failed, _ := errors.AsType[*net.OpError](err); {
	case failed != nil && failed.Op == "dial":
		return history.NotApplied, err.Error()
	case err != nil:
		return history.Unanswered, err.Error()
	case r.OK() || kind == history.Get && r.Status == http.StatusNotFound:
		return history.OK, strings.Join(r.Chain, ">")
	case r.Outcome == NotApplied:
		return history.NotApplied, r.String()
	}
	return history.Unknown, r.String()
}
