package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// A node joins in two steps. It fetches the cluster's state and becomes a guest,
// which members can reach. Then it proposes its own membership. So no epoch ever
// names an owner that cannot answer yet, and a guest that crashes carries on.

const (
	// greetTimeout bounds one try at fetching a cluster's state.
	greetTimeout = 5 * time.Second
	// complainEvery is how often a node that is waiting to join says so.
	complainEvery = 10 * time.Second
)

// Greet answers a node from outside the cluster with what it needs to plan its join, or become a guest.
func (m *Member) Greet(ctx context.Context, frame []byte) []byte {
	header := wire.Header{Reply: true, ReplyTo: wire.Address{Node: m.identity.ID}, Time: m.Clock.Wall()}
	_, request, err := wire.Decode(frame)
	if m.Consensus.State() == nil && len(m.cfg.Join) > 0 {
		return wire.Encode(header, &wire.Waiting{Join: m.cfg.joinList()})
	}
	if errors.Is(m.Gate.Err(), errJoining) {
		return wire.Encode(header, wire.Refuse(wire.Busy, "%v", errJoining))
	}
	if err := cmp.Or(err, m.Ready()); err != nil {
		return wire.Encode(header, wire.AsRefusal(err))
	}
	if _, ok := request.(*wire.GetSizes); ok {
		return wire.Encode(header, &wire.Sizes{Bytes: m.partitionSizes(ctx, m.Consensus.State())})
	}
	wanted, ok := request.(*wire.GetState)
	if !ok {
		return wire.Encode(header, wire.Refuse(wire.Failed, "%T is not a request for a stranger to make", request))
	}
	reply, err := membership.Answer(m.Consensus.State(), wanted, m.Transport.Addrs())
	if err != nil {
		return wire.Encode(header, wire.AsRefusal(err))
	}
	reply.Now, reply.Heartbeats = m.Clock.Now(), m.Witness.All(m.identity.ID)
	return wire.Encode(header, reply)
}

// askStranger has a node of another cluster greet this one.
func (m *Member) askStranger(ctx context.Context, addr string, request wire.Message) (wire.Header, wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	frame, err := m.Transport.Ask(ctx, addr, wire.Encode(wire.Header{}, request))
	if err != nil {
		return wire.Header{}, nil, err
	}
	return wire.Decode(frame)
}

// A waitingError is the answer of a node that is in no cluster yet.
type waitingError struct {
	addr     string
	id       ring.NodeID
	sameList bool
}

func (e *waitingError) Error() string {
	if e.sameList {
		return "the node at " + e.addr + " is new too, and waits for the rest of the --join list"
	}
	return "the node at " + e.addr + " is new too; to found a cluster, give every node the same --join list, with all of them in it"
}

// A foundCluster is the state of a cluster to join, and the last reply of the node that sent it.
type foundCluster struct {
	State *ring.State
	reply *wire.State
}

// fetchCluster asks the node at addr for its cluster's state.
func (m *Member) fetchCluster(ctx context.Context, addr string) (cluster foundCluster, err error) {
	cluster.State, err = membership.Download(func(request *wire.GetState) (_ *wire.State, err error) {
		cluster.reply, err = m.askForState(ctx, addr, request)
		return cluster.reply, err
	})
	if _, tooNew := errors.AsType[*ring.LevelError](err); tooNew {
		err = Refusal("cannot join: " + err.Error())
	}
	return cluster, err
}

func (m *Member) askForState(ctx context.Context, addr string, request *wire.GetState) (*wire.State, error) {
	header, reply, err := m.askStranger(ctx, addr, request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a cluster at %s: %w", addr, err)
	}
	if waiting, ok := reply.(*wire.Waiting); ok {
		return nil, &waitingError{addr, header.ReplyTo.Node, slices.Equal(waiting.Join, m.cfg.joinList())}
	}
	cluster, ok := reply.(*wire.State)
	if refusal, refused := reply.(*wire.Refusal); refused {
		err = refusal
	}
	switch skew := time.Duration(header.Time - m.Clock.Wall()).Abs(); {
	case header.ReplyTo.Node == m.identity.ID:
		return nil, fmt.Errorf("%s is this node's own address; name a member of the cluster to join", addr)
	case !ok:
		return nil, fmt.Errorf("the node at %s cannot take a new member: %w", addr, cmp.Or(err, errors.New("unexpected reply")))
	case skew > clock.MaxSkew:
		return nil, Refusal(fmt.Sprintf("cannot join: this node's clock is %s away from that of %s; set it right first", skew.Round(time.Second), addr))
	}
	return cluster, nil
}

// awaitCluster tries the Join addresses until one answers, and becomes a guest
// there. If all the nodes at them turn out to be new, one of those founds the cluster.
func (m *Member) awaitCluster(ctx context.Context) error {
	backoff, complained := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}, time.Time{}
	for {
		var failures []error
		waiting := map[string]ring.NodeID{}
		for _, addr := range m.cfg.Join {
			cluster, err := m.fetchCluster(ctx, addr)
			if err == nil {
				return m.becomeGuest(ctx, nil, cluster)
			}
			if _, final := errors.AsType[Refusal](err); final {
				return err
			}
			if w, ok := errors.AsType[*waitingError](err); ok && w.sameList {
				waiting[addr] = w.id
			}
			if waiting[addr] != m.identity.ID {
				failures = append(failures, err)
			}
		}
		if m.isFounder(waiting) {
			return m.found(ctx, 0)
		}
		if ctx.Err() == nil && time.Since(complained) >= complainEvery {
			m.Log.Info("waiting for a peer to join", "err", errors.Join(failures...))
			complained = time.Now()
		}
		if !tasks.Sleep(ctx, backoff.Next(), nil) {
			return fmt.Errorf("gave up joining: %w: %w", context.Cause(ctx), errors.Join(failures...))
		}
	}
}

// becomeGuest replaces the node's state, which must still be current, by the cluster's.
func (m *Member) becomeGuest(ctx context.Context, current *ring.State, cluster foundCluster) error {
	if _, err := m.joinChange(cluster.State); err != nil {
		return Refusal(err.Error())
	}
	if err := m.checkPlaceIsFree(cluster); err != nil {
		return err
	}
	if ahead := time.Duration(m.Clock.Now() - cluster.reply.Now); ahead > clock.MaxSkew {
		return Refusal(fmt.Sprintf("cannot join: this node has run with a clock that was %s ahead, and its time never goes back; "+
			"start it again on an empty directory", ahead.Round(time.Second)))
	}
	if err := m.Clock.Adopt(ctx, cluster.reply.Now); err != nil {
		return err
	}
	for id, addr := range cluster.reply.Addrs {
		m.Transport.Learn(id, addr)
	}
	for id, heartbeat := range cluster.reply.Heartbeats {
		m.Witness.Saw(id, heartbeat)
	}
	if err := cmp.Or(m.saveAddresses(ctx, cluster.State), m.Witness.Advance(ctx)); err != nil {
		return err
	}
	return m.Consensus.Enter(ctx, current, cluster.State)
}

// describe returns this node as a member, given what a cluster says of it or of the one that it replaces.
func (m *Member) describe(known ring.Member) ring.Member {
	return ring.Member{
		ID: m.identity.ID, Name: m.name,
		Zone: cmp.Or(m.cfg.Zone, known.Zone), Weight: cmp.Or(m.cfg.Weight, known.Weight, 1),
	}
}

func (m *Member) joinChange(state *ring.State) (*ring.State, error) {
	if _, member := state.Member(m.identity.ID); member || m.cfg.Replace == "" {
		return state.Join(m.describe(ring.Member{}))
	}
	old, found := state.Named(m.cfg.Replace)
	if !found {
		return nil, fmt.Errorf("cannot replace %q: no member has that name", m.cfg.Replace)
	}
	return state.Replace(old.ID, m.describe(old), false)
}

// becomeMember has a guest's membership agreed.
func (m *Member) becomeMember(ctx context.Context) error {
	state := m.Consensus.State()
	m.Gossip.Poke()
	// A guest owns nothing, so this clears what is left of a cluster of its own.
	if err := m.Host.Drop(ctx); err != nil {
		return err
	}
	if old, found := state.Named(m.cfg.Replace); found {
		if m.Answers(ctx, old.ID) {
			return fmt.Errorf("cannot replace %s: it is running; stop it first, or have it leave", old.Name)
		}
		if err := m.CheckSurvivors(ctx, old); err != nil {
			return fmt.Errorf("cannot replace %s: %w; bring it back, or first run kvd remove --force %s", old.Name, err, old.Name)
		}
	}
	for {
		m.Consensus.Announce(ctx, membership.IDs(m.Consensus.State())) // so that all know this node's address
		tryCtx, cancel := context.WithTimeout(ctx, complainEvery)
		// The join may be chosen and undone before this node hears of it. Voters then refuse it.
		m.Tasks.Go(func(context.Context) {
			_, _ = m.Consensus.Await(tryCtx, func(s *ring.State) bool { return s.Fate(m.identity.ID) == ring.Removed })
			cancel()
		})
		joined, err := m.Consensus.Propose(tryCtx, m.joinChange)
		cancel()
		switch fate := m.Consensus.State().Fate(m.identity.ID); {
		case fate == ring.Removed:
			return m.passOnRemoval(ctx)
		case fate == ring.Left:
			return nil
		case err == nil:
			m.Consensus.Announce(ctx, membership.IDs(joined))
			return nil
		}
		if !errors.Is(err, membership.ErrNoAgreement) {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("gave up joining: %w: %w", context.Cause(ctx), err)
		}
		followed := m.followHost(ctx)
		if !followed {
			m.Log.Warn("cannot join yet", "err", err)
		}
	}
}

// followHost rescues the guest of a lone node that has itself joined another
// cluster since, by making it a guest of that one. It reports whether it did.
func (m *Member) followHost(ctx context.Context) bool {
	state := m.Consensus.State()
	if state.Size() != 1 {
		return false
	}
	host := state.Members()[0].ID
	cluster, err := m.fetchCluster(ctx, m.Transport.Addrs()[host])
	if err != nil || cluster.State.Cluster() == state.Cluster() {
		return false
	}
	_, moved := cluster.State.Member(host)
	return moved && m.becomeGuest(ctx, state, cluster) == nil
}

// Join moves a running node that is alone and empty into the cluster at addr.
func (m *Member) Join(ctx context.Context, addr string, dryRun bool) (*ring.State, error) {
	if err := CheckAddr(addr); err != nil {
		return nil, Refusal("cannot join: " + err.Error())
	}
	if err := m.joining.Lock(ctx); err != nil {
		return nil, err
	}
	defer m.joining.Unlock()
	backoff, deadline := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}, time.Now().Add(complainEvery)
	for {
		planned, guest, err := m.tryJoin(ctx, addr, dryRun)
		if guest {
			return m.finishJoin(ctx)
		}
		// The other node is joining too, perhaps this one. A random wait lets one of the two go first.
		busy := err != nil && wire.AsRefusal(err).Code == wire.Busy
		if !busy || time.Now().After(deadline) || !tasks.Sleep(ctx, time.Duration(m.Random.Int64N(int64(backoff.Next()))), nil) {
			return planned, err
		}
	}
}

// tryJoin returns the state that the join leads to, and whether the node has become a guest.
func (m *Member) tryJoin(ctx context.Context, addr string, dryRun bool) (planned *ring.State, guest bool, err error) {
	cluster, err := m.fetchCluster(ctx, addr)
	if err != nil {
		return nil, false, err
	}
	current := m.Consensus.State()
	if cluster.State.Cluster() == current.Cluster() {
		return current, false, nil
	}
	planned, err = m.joinChange(cluster.State)
	if err := cmp.Or(m.checkAloneAndEmpty(current), err); err != nil {
		return nil, false, Refusal(err.Error())
	}
	if dryRun {
		return planned, false, nil
	}

	// The state is fetched again behind the closed gate, where this node greets nobody.
	// Two nodes can then never become each other's guests, which would leave both
	// clusters without a voter: each would have had to ask before the other closed.
	m.Gate.close(errJoining)
	err = m.Gate.Drain(ctx)
	if err == nil {
		cluster, err = m.fetchCluster(ctx, addr)
	}
	if err == nil {
		current = m.Consensus.State()
		err = m.checkAloneAndEmpty(current)
	}
	if err == nil {
		err = m.becomeGuest(ctx, current, cluster)
	}
	if err != nil {
		m.Gate.Open()
	}
	return planned, err == nil, err
}

// finishJoin has the running guest become a member.
func (m *Member) finishJoin(ctx context.Context) (*ring.State, error) {
	// There is no way back, so the rest goes on even if the caller gives up.
	m.Tasks.Go(func(ctx context.Context) {
		if err := m.becomeMember(ctx); err != nil {
			m.Halt(err)
			return
		}
		m.Gate.Open()
	})
	for m.Gate.Err() != nil {
		if !tasks.Sleep(ctx, drainPoll, nil) {
			return nil, fmt.Errorf("the join has not been agreed yet, and the node keeps trying: %w", context.Cause(ctx))
		}
	}
	return m.Consensus.State(), nil
}

func (m *Member) checkAloneAndEmpty(current *ring.State) error {
	if others := len(m.Others(current)); others > 0 {
		return Refusal(fmt.Sprintf("cannot join: %s is in a cluster with %d other members already", m.name, others))
	}
	if keys := m.Host.Usage().Keys; keys > 0 {
		return Refusal(fmt.Sprintf("cannot join: %s holds %d keys, which joining would lose; start it on an empty directory", m.name, keys))
	}
	return nil
}
