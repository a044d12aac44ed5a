// Package failover sends HTTP requests to whichever of several equal nodes is
// working. It notices dead and frozen nodes, paces retries, and keeps track of
// whether a request may have arrived. What is worth a retry is for its user to say.
package failover

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// avoidFor is how long a node that failed is tried only if all others have failed too.
const avoidFor = 5 * time.Second

// Config describes a Pool. Only Access may be zero.
type Config struct {
	URLs   []string
	HTTP   *http.Client
	Access Access
	// RetryFor is how long after a failure new tries may begin, if none gets anywhere.
	RetryFor time.Duration
	// Patience is how long a node may be silent before it is pinged, and how long the ping may take.
	// After that long, a node that is cut off from its peers is also asked to fail the request.
	Patience time.Duration
}

// A Pool is a set of nodes. It is safe for concurrent use.
type Pool struct {
	cfg     Config
	nodes   []*node
	next    atomic.Uint32
	created time.Time
	// patienceHeader is Config.Patience, as a node takes it.
	patienceHeader string
}

type node struct {
	base string
	// redacted is base without any password.
	redacted string
	// avoidUntil is a reading of Pool.now.
	avoidUntil atomic.Int64
	// heard is another: when the node last answered a long poll, or the ping of one.
	heard atomic.Int64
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

	p := &Pool{cfg: cfg, created: time.Now()}
	p.patienceHeader = strconv.FormatInt(min(max(cfg.Patience, time.Millisecond), longestSilence).Milliseconds(), 10)
	p.next.Store(rand.Uint32())
	for _, address := range cfg.URLs {
		base, err := cfg.Access.Locate(address)
		if err != nil {
			return nil, err
		}
		p.nodes = append(p.nodes, &node{base: base.String(), redacted: base.Redacted()})
	}
	return p, nil
}

func (p *Pool) now() int64 { return int64(time.Since(p.created)) }

// pick takes the working nodes in turn. If there is none, it takes the one that failed longest ago.
func (p *Pool) pick() *node {
	first, now := int(p.next.Add(1)%uint32(len(p.nodes))), p.now()
	best := p.nodes[first]
	for i := range p.nodes {
		n := p.nodes[(first+i)%len(p.nodes)]
		if n.avoidUntil.Load() <= now {
			return n
		}
		if n.avoidUntil.Load() < best.avoidUntil.Load() {
			best = n
		}
	}
	return best
}

// hasOther reports whether some node but n is not being avoided.
func (p *Pool) hasOther(n *node) bool {
	now := p.now()
	return slices.ContainsFunc(p.nodes, func(other *node) bool { return other != n && other.avoidUntil.Load() <= now })
}

// A Call is a series of tries at one job, by one goroutine.
type Call struct {
	Backoff
	pool     *Pool
	last     *node
	patience time.Duration
	// hurried holds the nodes that may have cut their last try short, as they were asked to.
	// Each is owed a whole try, which with sloppy quorums can succeed though the node is cut off.
	hurried []*node
	// overtime says that the call goes on only for those.
	overtime bool
}

// Begin starts a job.
func (p *Pool) Begin() *Call {
	return &Call{Backoff: Backoff{Nodes: len(p.nodes), RetryFor: p.cfg.RetryFor}, pool: p, patience: p.cfg.Patience}
}

// Retry is [Backoff.Retry], and also has the pool avoid the node of the last try, if there was one.
func (c *Call) Retry(ctx context.Context) bool {
	if ctx.Err() != nil { // the node is not to blame
		return false
	}
	if c.last != nil {
		c.last.avoidUntil.Store(c.pool.now() + int64(avoidFor))
	}
	c.overtime = !c.Backoff.Retry(ctx)
	return !c.overtime || len(c.hurried) > 0 && ctx.Err() == nil
}

// pick returns the node for the next try.
func (c *Call) pick() *node {
	if c.overtime && len(c.hurried) > 0 {
		return c.hurried[0]
	}
	return c.pool.pick()
}

// Transient reports whether another try, or another node, may answer better than with this status.
func Transient(status int) bool {
	switch status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}
