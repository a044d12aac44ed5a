package requests

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
	"github.com/kvd/kvd/test/internal/workload"
)

// This is the vocabulary for scripts of conditional writes.

var (
	prepares = stage.Any[*wire.PrepareKey]()
	accepts  = stage.Any[*wire.AcceptKey]()
	// The last vote is the one that chooses a proposal, and so applies it too.
	firstVotes = stage.Such(func(m *wire.AcceptKey) bool { return !m.Chooses })
	lastVotes  = stage.Such(func(m *wire.AcceptKey) bool { return m.Chooses })
	applies    = anyOf(lastVotes, stage.Stores(wire.Agreed))
	acks       = stage.Any[*wire.Stored]()
)

// resendsEnd is how long a proposer may go on after its origin has given up.
const resendsEnd = 400 * time.Millisecond

func ifAbsent() options { return options{Header: http.Header{"If-None-Match": {"*"}}} }

// ifStill is the condition that the key is as a response showed or left it.
func ifStill(r response) options {
	return options{Header: http.Header{"If-Match": {r.Header.Get("ETag")}}}
}

// once makes every try of a request the same request.
func once(o options) options {
	o.IdempotencyKey = keyed.IdempotencyKey
	return o
}

func within(milliseconds int, o options) options {
	o.Query = "timeout=" + strconv.Itoa(milliseconds)
	return o
}

// A steered write is a conditional one that only a chosen owner gets to propose.
type steered struct {
	finish func() response
	// tries holds the origin's messages to all the owners.
	tries *rig.Trap
}

// startAt sends a conditional put through the outsider, and returns when the owner has got as far as it can.
func (s *script) startAt(owner int, value string, o options) steered {
	s.t.Helper()
	return s.steer(owner, func(ctx context.Context) (response, error) { return s.Client(outsider).Put(ctx, s.key, value, o) })
}

// steer is startAt for any conditional write that send makes through the outsider.
func (s *script) steer(owner int, send func(context.Context) (response, error)) steered {
	s.t.Helper()
	// The tries of this request are told from those of earlier ones by when it began.
	earliest := int64(s.Machine(outsider).Node().Clock.Now())
	var began atomic.Int64
	w := steered{tries: s.Hold(stage.Such(func(m *wire.Propose) bool {
		if int64(m.Write.Began) > earliest {
			began.CompareAndSwap(0, int64(m.Write.Began))
		}
		return began.Load() == int64(m.Write.Began)
	}))}
	// Without answers to its pings the origin soon tries the next owner.
	pings := s.Hold(stage.Any[*wire.Ping]().From(outsider))
	defer pings.Lift()
	w.finish = s.start(send)
	deliver(s.caught(w.tries, owner))
	return w
}

func (s *script) tryAt(owner int, value string, o options) response {
	s.t.Helper()
	return s.startAt(owner, value, o).finish()
}

// abandon has owner A propose a write until the lost messages have made it time out.
// Owner A's disk is slow, so that it asks owner B for the vote that it would have cast alone.
func (s *script) abandon(value string, o options, lost stage.Match) {
	s.t.Helper()
	trap, promises := s.Hold(anyOf(lost, accepts.To(ownerC))), s.Hold(stage.Any[*wire.KeyPromise]().To(ownerA))
	write := s.startAt(ownerA, value, within(480, o))
	s.caught(promises)
	resume := s.Machine(ownerA).Disk.Hold()
	promises.Release()
	s.Pass(125 * time.Millisecond)
	resume()
	s.failed(write.finish(), http.StatusServiceUnavailable, workload.Unknown)
	s.Pass(resendsEnd)
	s.lose(trap)
}

// leaveAccepted leaves a write that only owner A has accepted.
func (s *script) leaveAccepted(value string, o options) {
	s.t.Helper()
	s.abandon(value, o, accepts)
}

// leaveChosen leaves a write that owners A and B have accepted, and that has been applied nowhere.
func (s *script) leaveChosen(value string, o options) {
	s.t.Helper()
	s.abandon(value, o, anyOf(applies, acks.To(ownerA)))
}

// leaveApplied leaves a write that owner A has applied, and owner B has accepted.
func (s *script) leaveApplied(value string, o options) {
	s.t.Helper()
	s.abandon(value, o, applies)
}

func anyOf(matches ...stage.Match) stage.Match {
	return func(m rig.Message) bool {
		return slices.ContainsFunc(matches, func(match stage.Match) bool { return match(m) })
	}
}

// without runs a part of a script in which no request reaches an owner: nor one that would have it mint or propose.
func (s *script) without(owner int, part func()) {
	trap := s.Hold(anyOf(forwards, stage.Any[*wire.Propose](), prepares, accepts, stores, reads).To(owner))
	defer trap.Lift()
	part()
}

// awaitMended lets exchanges run until an owner has made good all that it lost.
func (s *script) awaitMended(owner int) {
	s.t.Helper()
	s.exchanges.Lift()
	host := s.Machine(owner).Node().Host
	s.Until("the owner has been mended", func() bool { return host.Usage().Damaged == 0 && len(host.Gaps()) == 0 })
	s.stopExchanges()
}

func (s *script) refused(r response) {
	s.t.Helper()
	s.failed(r, http.StatusPreconditionFailed, workload.NotApplied)
}

func (s *script) fence(r response) int64 {
	s.t.Helper()
	fence, err := strconv.ParseInt(s.succeeded(r).Header.Get("X-Kvd-Fence"), 10, 64)
	s.require(err == nil, "no fence: %v", err)
	return fence
}
