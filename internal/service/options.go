package service

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

// The time that a request has, unless it asks for another, and the most that it may ask for.
const (
	DefaultTimeout = 5 * time.Second
	MaxTimeout     = 60 * time.Second
)

// A Quorum is "one", "quorum", "all" or a count. Both "" and "default" leave it to the bucket.
type Quorum string

// Options override a bucket's properties of the same names, for one request. A zero field overrides nothing.
type Options struct {
	R, W, RW, DW, PR, PW, NodeConfirms    Quorum
	NotFoundOK, BasicQuorum, SloppyQuorum *bool
	SyncOnWrite                           string
	Timeout                               time.Duration
}

// over returns o, with each zero field taken from base.
func (o Options) over(base Options) Options {
	return Options{
		R: cmp.Or(o.R, base.R), W: cmp.Or(o.W, base.W), RW: cmp.Or(o.RW, base.RW), DW: cmp.Or(o.DW, base.DW),
		PR: cmp.Or(o.PR, base.PR), PW: cmp.Or(o.PW, base.PW), NodeConfirms: cmp.Or(o.NodeConfirms, base.NodeConfirms),
		NotFoundOK: cmp.Or(o.NotFoundOK, base.NotFoundOK), BasicQuorum: cmp.Or(o.BasicQuorum, base.BasicQuorum),
		SloppyQuorum: cmp.Or(o.SloppyQuorum, base.SloppyQuorum),
		SyncOnWrite:  cmp.Or(o.SyncOnWrite, base.SyncOnWrite), Timeout: cmp.Or(o.Timeout, base.Timeout),
	}
}

// A policy is what a bucket's properties and a request's options come to.
type policy struct {
	read, write   coordinator.Quorums
	lastWriteWins bool
	// absentAnswers is how many nodes must agree that a key is absent.
	absentAnswers coordinator.Quorum
	timeout       time.Duration
	// ttl is the bucket's; 0 if it has none.
	ttl TTL
	// datatype is that of the bucket's type, or 0. Only an HLL has a precision.
	datatype  datatype.Kind
	precision uint8
}

// policy checks every option, also those that the verb has no use for.
func (s *Service) policy(verb Verb, key object.Key, o Options) (policy, error) {
	props, err := s.props(key.Type, key.Bucket)
	if err != nil {
		return policy{}, err
	}
	set, replicas := props.settings(), s.cfg.Cluster.Replicas()
	override := func(quorum *coordinator.Quorum, name string, given Quorum, least int) {
		if given == "" || given == "default" || err != nil {
			return
		}
		*quorum, err = checkQuorum(string(given), least, replicas)
		if err != nil {
			err = badInput("the parameter %s is %.40q; %v", name, given, err)
		}
	}
	// The order matters: r and w beat rw, which only a delete uses.
	override(&set.rw, "rw", o.RW, 1)
	if verb == Delete {
		set.r, set.w = set.rw, set.rw
	}
	override(&set.r, "r", o.R, 1)
	override(&set.w, "w", o.W, 1)
	override(&set.pr, "pr", o.PR, 0)
	override(&set.pw, "pw", o.PW, 0)
	override(&set.dw, "dw", o.DW, 0)
	override(&set.nodeConfirms, "node_confirms", o.NodeConfirms, 0)
	if err != nil {
		return policy{}, err
	}
	set.notFoundOK = *cmp.Or(o.NotFoundOK, &set.notFoundOK)
	set.basicQuorum = *cmp.Or(o.BasicQuorum, &set.basicQuorum)
	set.sloppy = *cmp.Or(o.SloppyQuorum, &set.sloppy)
	if o.SyncOnWrite != "" && !isSyncMode(o.SyncOnWrite) {
		return policy{}, badInput("the parameter sync_on_write is %.40q; it must be backend, one or all", o.SyncOnWrite)
	}
	timeout, err := CheckTimeout(o.Timeout)
	return set.policy(replicas, timeout), err
}

// CheckTimeout returns the time that a request has, given what it asked for; 0 asks for the default.
func CheckTimeout(given time.Duration) (time.Duration, error) {
	if given < 0 || given > MaxTimeout {
		return 0, badInput("the timeout is %v; it must be positive, and at most %d milliseconds", given, MaxTimeout.Milliseconds())
	}
	return cmp.Or(given, DefaultTimeout), nil
}

// timeLeft is never zero, which a coordinator might take for no limit.
func timeLeft(began time.Time, timeout time.Duration) time.Duration {
	return max(timeout-time.Since(began), time.Millisecond)
}

func (s settings) policy(replicas int, timeout time.Duration) policy {
	// Every answer is durable and from a different node, so these all count the same thing.
	w := stricter(stricter(s.w, s.dw, replicas), s.nodeConfirms, replicas)
	o := policy{
		read:          coordinator.Quorums{Answers: s.r, FromOwners: s.pr, Sloppy: s.sloppy},
		write:         coordinator.Quorums{Answers: w, FromOwners: s.pw, Sloppy: s.sloppy},
		lastWriteWins: s.lastWriteWins,
		absentAnswers: s.r,
		timeout:       timeout,
		ttl:           s.ttl,
		datatype:      s.datatype,
		precision:     s.precision,
	}
	// Without notfound_ok, Riak gives up only when r values can no longer be found.
	if rest := replicas - int(s.r) + 1; !s.notFoundOK && s.r > 0 && rest > int(s.r) {
		o.absentAnswers = coordinator.Quorum(rest)
		if s.basicQuorum {
			o.absentAnswers = coordinator.Majority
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

// isSyncMode accepts Riak's modes. Syncing every copy, as kvd does, meets them all.
func isSyncMode(text string) bool { return text == "backend" || text == "one" || text == "all" }
