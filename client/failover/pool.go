// Package failover sends HTTP requests to whichever of several equal nodes is
// working. It notices dead and frozen nodes, paces retries, and keeps track of
// whether a request may have arrived. What is worth a retry is for its user to say.
package failover

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// shunFor is how long a node that failed is tried only if all others have failed too.
	shunFor = 5 * time.Second

	// A pause follows each round of failures on all nodes, and doubles.
	firstPause   = 25 * time.Millisecond
	longestPause = time.Second
)

// Config describes a Pool. Only Access may be zero.
type Config struct {
	URLs   []string
	HTTP   *http.Client
	Access Access
	// RetryFor is how long after a failure new tries may begin, if none gets anywhere.
	RetryFor time.Duration
	// Patience is how long a node may be silent before it is pinged, and how long the ping may take.
	Patience time.Duration
}

// A Pool is a set of nodes. It is safe for concurrent use.
type Pool struct {
	cfg   Config
	nodes []*node
	turn  atomic.Uint32
	born  time.Time
}

type node struct {
	base, shown  string       // the latter has no password
	shunnedUntil atomic.Int64 // since the pool was born
}

// New returns a pool of URLs or bare HOST:PORTs. Nothing is sent yet.
func New(cfg Config) (*Pool, error) {
	if len(cfg.URLs) == 0 {
		return nil, errors.New("no node's URL was given")
	}
	if err := cfg.Access.Check(); err != nil {
		return nil, err
	}
	// A redirect would turn a POST into a GET, whose success says nothing about the write.
	direct := *cfg.HTTP
	direct.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	cfg.HTTP = &direct

	p := &Pool{cfg: cfg, born: time.Now()}
	p.turn.Store(rand.Uint32())
	for _, address := range cfg.URLs {
		base, err := cfg.Access.Locate(address)
		if err != nil {
			return nil, err
		}
		p.nodes = append(p.nodes, &node{base: base.String(), shown: base.Redacted()})
	}
	return p, nil
}

func (p *Pool) now() int64 { return int64(time.Since(p.born)) }

// pick takes the working nodes in turn. If there is none, it takes the one that failed longest ago.
func (p *Pool) pick() *node {
	first, now := int(p.turn.Add(1)%uint32(len(p.nodes))), p.now()
	best := p.nodes[first]
	for i := range p.nodes {
		n := p.nodes[(first+i)%len(p.nodes)]
		if n.shunnedUntil.Load() <= now {
			return n
		}
		if n.shunnedUntil.Load() < best.shunnedUntil.Load() {
			best = n
		}
	}
	return best
}

// A Call is a series of tries at one job, by one goroutine.
type Call struct {
	pool     *Pool
	last     *node
	failures int
	since    time.Time // of the first of those failures
	patience time.Duration
}

// Begin starts a job.
func (p *Pool) Begin() *Call { return &Call{pool: p, patience: p.cfg.Patience} }

// Progress says that the last try got something done, which renews the time for retries.
func (c *Call) Progress() { c.failures = 0 }

// Retry says that the last try failed, and reports whether to make another,
// after a pause if one is due. Every node gets a try, however long that takes.
func (c *Call) Retry(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	c.last.shunnedUntil.Store(c.pool.now() + int64(shunFor))
	if c.failures++; c.failures == 1 {
		c.since = time.Now()
	}
	rounds := c.failures / len(c.pool.nodes)
	if rounds > 0 && time.Since(c.since) >= c.pool.cfg.RetryFor {
		return false
	}
	if c.failures%len(c.pool.nodes) != 0 {
		return true
	}
	pause := min(firstPause<<min(rounds-1, 16), longestPause)
	select {
	case <-time.After(pause/2 + rand.N(pause/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Transient reports whether another try, or another node, may answer better than with this status.
func Transient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
