package httpapi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/httpapi/api"
)

// options is what a bucket's properties and a request's parameters come to.
type options struct {
	read, write   coordinator.Quorums
	lastWriteWins bool
	// absentNodes is how many nodes must agree that a key is absent.
	absentNodes coordinator.Quorum
	timeout     time.Duration
	// ttl is the bucket's; 0 if it has none.
	ttl api.TTL
}

// options checks every parameter, also those that the verb has no use for.
func (c *call) options(verb api.Verb) (options, error) {
	props, err := c.props()
	if err != nil {
		return options{}, err
	}
	if len(c.query) == 0 && verb != api.Delete {
		return props.settings().options(c.Admin.Replicas(), defaultTimeout), nil
	}
	return c.withParams(verb, props.settings(), c.Admin.Replicas())
}

func (c *call) withParams(verb api.Verb, s settings, replicas int) (_ options, err error) {
	// The order matters: r and w beat rw, which only a delete uses.
	if err := c.quorumParam("rw", 1, replicas, &s.rw); err != nil {
		return options{}, err
	}
	if verb == api.Delete {
		s.r, s.w = s.rw, s.rw
	}
	for _, p := range []struct {
		name   string
		least  int
		quorum *coordinator.Quorum
	}{
		{"r", 1, &s.r}, {"w", 1, &s.w}, {"pr", 0, &s.pr}, {"pw", 0, &s.pw},
		{"dw", 0, &s.dw}, {"node_confirms", 0, &s.nodeConfirms},
	} {
		if err := c.quorumParam(p.name, p.least, replicas, p.quorum); err != nil {
			return options{}, err
		}
	}
	if s.notFoundOK, err = c.boolParam("notfound_ok", s.notFoundOK); err != nil {
		return options{}, err
	}
	if s.basicQuorum, err = c.boolParam("basic_quorum", s.basicQuorum); err != nil {
		return options{}, err
	}
	if s.sloppy, err = c.boolParam("sloppy_quorum", s.sloppy); err != nil {
		return options{}, err
	}
	if text, ok := c.param("sync_on_write"); ok && !isSyncMode(text) {
		return options{}, badRequest("the parameter sync_on_write is %.40q; it must be backend, one or all", text)
	}
	timeout, err := c.timeout(defaultTimeout)
	return s.options(replicas, timeout), err
}

func (s settings) options(replicas int, timeout time.Duration) options {
	// Every answer is durable and from a different node, so these all count the same thing.
	w := stricter(stricter(s.w, s.dw, replicas), s.nodeConfirms, replicas)
	o := options{
		read:          coordinator.Quorums{Nodes: s.r, Owners: s.pr, Sloppy: s.sloppy},
		write:         coordinator.Quorums{Nodes: w, Owners: s.pw, Sloppy: s.sloppy},
		lastWriteWins: s.lastWriteWins,
		absentNodes:   s.r,
		timeout:       timeout,
		ttl:           s.ttl,
	}
	// Without notfound_ok, Riak gives up only when r values can no longer be found.
	if rest := replicas - int(s.r) + 1; !s.notFoundOK && s.r > 0 && rest > int(s.r) {
		o.absentNodes = coordinator.Quorum(rest)
		if s.basicQuorum {
			o.absentNodes = coordinator.Majority
		}
	}
	return o
}

// stricter returns a quorum that satisfies both a and b, however many of the
// cluster's replicas exist.
func stricter(a, b coordinator.Quorum, replicas int) coordinator.Quorum {
	low, high := min(a, b), max(a, b)
	switch {
	case low == coordinator.All:
		return coordinator.All
	case low != coordinator.Majority:
		return high
	case high <= 2: // a majority is at least two copies, or all that there are
		return coordinator.Majority
	default:
		return max(high, coordinator.Quorum(replicas/2+1))
	}
}

// param returns a parameter that is given and does not ask for the default.
func (c *call) param(name string) (string, bool) {
	text := c.query.Get(name)
	return text, c.query.Has(name) && text != "default"
}

func (c *call) quorumParam(name string, least, replicas int, quorum *coordinator.Quorum) (err error) {
	if text, ok := c.param(name); ok {
		if *quorum, err = checkQuorum(text, least, replicas); err != nil {
			return badRequest("the parameter %s is %.40q; %v", name, text, err)
		}
	}
	return nil
}

func parseQuorum(text string) (coordinator.Quorum, bool) {
	switch text {
	case "one":
		return 1, true
	case "quorum":
		return coordinator.Majority, true
	case "all":
		return coordinator.All, true
	}
	n, err := strconv.Atoi(text)
	return coordinator.Quorum(n), err == nil && n >= 0
}

func checkQuorum(text string, least, replicas int) (coordinator.Quorum, error) {
	q, ok := parseQuorum(text)
	if !ok || q >= 0 && (int(q) < least || int(q) > replicas) {
		return 0, fmt.Errorf("it must be one, quorum, all, or an integer from %d to the cluster's %d replicas", least, replicas)
	}
	return q, nil
}

func (c *call) boolParam(name string, otherwise bool) (bool, error) {
	text, ok := c.param(name)
	if !ok {
		return otherwise, nil
	}
	value, err := parseBool(text)
	if err != nil {
		return false, badRequest("the parameter %s is %.40q; %v", name, text, err)
	}
	return value, nil
}

func parseBool(text string) (bool, error) {
	if value := strings.EqualFold(text, "true"); value || strings.EqualFold(text, "false") {
		return value, nil
	}
	return false, errors.New("it must be true or false")
}

// isSyncMode accepts Riak's modes. Syncing every copy, as kvd does, meets them all.
func isSyncMode(text string) bool { return text == "backend" || text == "one" || text == "all" }

func (c *call) timeout(otherwise time.Duration) (time.Duration, error) {
	text, ok := c.param("timeout")
	if !ok || text == "0" {
		return otherwise, nil
	}
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms < 1 || ms > maxTimeout.Milliseconds() {
		return 0, badRequest("the parameter timeout is %.40q; it must be a number of milliseconds up to %d", text, maxTimeout.Milliseconds())
	}
	return time.Duration(ms) * time.Millisecond, nil
}
