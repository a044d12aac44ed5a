package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin"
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

// greet answers a node from outside the cluster with what it needs to plan its join, or become a guest.
func (n *Node) greet(ctx context.Context, frame []byte) []byte {
	header := wire.Header{Reply: true, ReplyTo: wire.Address{Node: n.identity.ID}, Time: n.clock.Wall()}
	_, request, err := wire.Decode(frame)
	if n.consensus.State() == nil && len(n.settings.Join) > 0 {
		return wire.Encode(header, &wire.Waiting{Join: n.settings.joinList()})
	}
	if errors.Is(n.gate.err(), errJoining) {
		return wire.Encode(header, wire.Refuse(wire.Busy, "%v", errJoining))
	}
	if err := cmp.Or(err, n.Ready()); err != nil {
		return wire.Encode(header, wire.AsRefusal(err))
	}
	if _, ok := request.(*wire.GetSizes); ok {
		return wire.Encode(header, &wire.Sizes{Bytes: n.partitionSizes(ctx, n.consensus.State())})
	}
	wanted, ok := request.(*wire.GetState)
	if !ok {
		return wire.Encode(header, wire.Refuse(wire.Failed, "%T is not a request for a stranger to make", request))
	}
	reply, err := membership.Answer(n.consensus.State(), wanted, n.transport.Addrs())
	if err != nil {
		return wire.Encode(header, wire.AsRefusal(err))
	}
	reply.Now, reply.Heartbeats = n.clock.Now(), n.witness.All(n.identity.ID)
	return wire.Encode(header, reply)
}

// askStranger has a node of another cluster greet this one.
func (n *Node) askStranger(ctx context.Context, addr string, request wire.Message) (wire.Header, wire.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	frame, err := n.transport.Ask(ctx, addr, wire.Encode(wire.Header{}, request))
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
func (n *Node) fetchCluster(ctx context.Context, addr string) (cluster foundCluster, err error) {
	cluster.State, err = membership.Download(func(request *wire.GetState) (_ *wire.State, err error) {
		cluster.reply, err = n.askForState(ctx, addr, request)
		return cluster.reply, err
	})
	if _, tooNew := errors.AsType[*ring.LevelError](err); tooNew {
		err = admin.Refusal("cannot join: " + err.Error())
	}
	return cluster, err
}

func (n *Node) askForState(ctx context.Context, addr string, request *wire.GetState) (*wire.State, error) {
	header, reply, err := n.askStranger(ctx, addr, request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach a cluster at %s: %w", addr, err)
	}
	if waiting, ok := reply.(*wire.Waiting); ok {
		return nil, &waitingError{addr, header.ReplyTo.Node, slices.Equal(waiting.Join, n.settings.joinList())}
	}
	cluster, ok := reply.(*wire.State)
	if refusal, refused := reply.(*wire.Refusal); refused {
		err = refusal
	}
	switch skew := time.Duration(header.Time - n.clock.Wall()).Abs(); {
	case header.ReplyTo.Node == n.identity.ID:
		return nil, fmt.Errorf("%s is this node's own address; name a member of the cluster to join", addr)
	case !ok:
		return nil, fmt.Errorf("the node at %s cannot take a new member: %w", addr, cmp.Or(err, errors.New("unexpected reply")))
	case skew > clock.MaxSkew:
		return nil, admin.Refusal(fmt.Sprintf("cannot join: this node's clock is %s away from that of %s; set it right first", skew.Round(time.Second), addr))
	}
	return cluster, nil
}

// awaitCluster tries the Join addresses until one answers, and becomes a guest
// there. If all the nodes at them turn out to be new, one of those founds the cluster.
func (n *Node) awaitCluster(ctx context.Context) error {
	backoff, complained := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}, time.Time{}
	for {
		var failures []error
		waiting := map[string]ring.NodeID{}
		for _, addr := range n.settings.Join {
			cluster, err := n.fetchCluster(ctx, addr)
			if err == nil {
				return n.becomeGuest(ctx, nil, cluster)
			}
			if _, final := errors.AsType[admin.Refusal](err); final {
				return err
			}
			if w, ok := errors.AsType[*waitingError](err); ok && w.sameList {
				waiting[addr] = w.id
			}
			if waiting[addr] != n.identity.ID {
				failures = append(failures, err)
			}
		}
		if n.isFounder(waiting) {
			return n.found(ctx, 0)
		}
		if ctx.Err() == nil && time.Since(complained) >= complainEvery {
			n.log.Info("waiting for a peer to join", "err", errors.Join(failures...))
			complained = time.Now()
		}
		if !tasks.Sleep(ctx, backoff.Next(), nil) {
			return fmt.Errorf("gave up joining: %w: %w", context.Cause(ctx), errors.Join(failures...))
		}
	}
}

// becomeGuest replaces the node's state, which must still be current, by the cluster's.
func (n *Node) becomeGuest(ctx context.Context, current *ring.State, cluster foundCluster) error {
	if _, err := n.joinChange(cluster.State); err != nil {
		return admin.Refusal(err.Error())
	}
	if err := n.checkPlaceIsFree(cluster); err != nil {
		return err
	}
	if ahead := time.Duration(n.clock.Now() - cluster.reply.Now); ahead > clock.MaxSkew {
		return admin.Refusal(fmt.Sprintf("cannot join: this node has run with a clock that was %s ahead, and its time never goes back; "+
			"start it again on an empty directory", ahead.Round(time.Second)))
	}
	if err := n.clock.Adopt(ctx, cluster.reply.Now); err != nil {
		return err
	}
	for id, addr := range cluster.reply.Addrs {
		n.transport.Learn(id, addr)
	}
	for id, heartbeat := range cluster.reply.Heartbeats {
		n.witness.Saw(id, heartbeat)
	}
	if err := cmp.Or(n.saveAddresses(ctx, cluster.State), n.witness.Advance(ctx)); err != nil {
		return err
	}
	return n.consensus.Enter(ctx, current, cluster.State)
}

// describe returns this node as a member, given what a cluster says of it or of the one that it replaces.
func (n *Node) describe(known ring.Member) ring.Member {
	return ring.Member{
		ID: n.identity.ID, Name: n.name,
		Zone: cmp.Or(n.settings.Zone, known.Zone), Weight: cmp.Or(n.settings.Weight, known.Weight, 1),
	}
}

func (n *Node) joinChange(state *ring.State) (*ring.State, error) {
	if _, member := state.Member(n.identity.ID); member || n.settings.Replace == "" {
		return state.Join(n.describe(ring.Member{}))
	}
	old, found := state.Named(n.settings.Replace)
	if !found {
		return nil, fmt.Errorf("cannot replace %q: no member has that name", n.settings.Replace)
	}
	return state.Replace(old.ID, n.describe(old), false)
}

// becomeMember has a guest's membership agreed.
func (n *Node) becomeMember(ctx context.Context) error {
	state := n.consensus.State()
	n.gossip.Poke()
	// A guest owns nothing, so this clears what is left of a cluster of its own.
	if err := n.host.Drop(ctx); err != nil {
		return err
	}
	if old, found := state.Named(n.settings.Replace); found {
		if n.answers(ctx, old.ID) {
			return fmt.Errorf("cannot replace %s: it is running; stop it first, or have it leave", old.Name)
		}
		if err := n.checkSurvivors(ctx, old); err != nil {
			return fmt.Errorf("cannot replace %s: %w; bring it back, or first run kvd remove --force %s", old.Name, err, old.Name)
		}
	}
	for {
		n.consensus.Announce(ctx, membership.IDs(n.consensus.State())) // so that all know this node's address
		tryCtx, cancel := context.WithTimeout(ctx, complainEvery)
		// The join may be chosen and undone before this node hears of it. Voters then refuse it.
		n.tasks.Go(func(context.Context) {
			_, _ = n.consensus.Await(tryCtx, func(s *ring.State) bool { return s.Fate(n.identity.ID) == ring.Removed })
			cancel()
		})
		joined, err := n.consensus.Propose(tryCtx, n.joinChange)
		cancel()
		switch fate := n.consensus.State().Fate(n.identity.ID); {
		case fate == ring.Removed:
			return n.passOnRemoval(ctx)
		case fate == ring.Left:
			return nil
		case err == nil:
			n.consensus.Announce(ctx, membership.IDs(joined))
			return nil
		}
		if !errors.Is(err, membership.ErrNoAgreement) {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("gave up joining: %w: %w", context.Cause(ctx), err)
		}
		if !n.followHost(ctx) {
			n.log.Warn("cannot join yet", "err", err)
		}
	}
}

// followHost rescues the guest of a lone node that has itself joined another
// cluster since, by making it a guest of that one. It reports whether it did.
func (n *Node) followHost(ctx context.Context) bool {
	state := n.consensus.State()
	if state.Size() != 1 {
		return false
	}
	host := state.Members()[0].ID
	cluster, err := n.fetchCluster(ctx, n.transport.Addrs()[host])
	if err != nil || cluster.State.Cluster() == state.Cluster() {
		return false
	}
	_, moved := cluster.State.Member(host)
	return moved && n.becomeGuest(ctx, state, cluster) == nil
}

// join moves a running node that is alone and empty into the cluster at addr.
func (n *Node) join(ctx context.Context, addr string, dryRun bool) (*ring.State, error) {
	if err := checkAddr(addr); err != nil {
		return nil, admin.Refusal("cannot join: " + err.Error())
	}
	if err := n.joining.Lock(ctx); err != nil {
		return nil, err
	}
	defer n.joining.Unlock()
	backoff, deadline := tasks.Backoff{Min: 20 * time.Millisecond, Max: time.Second}, time.Now().Add(complainEvery)
	for {
		planned, guest, err := n.tryJoin(ctx, addr, dryRun)
		if guest {
			return n.finishJoin(ctx)
		}
		// The other node is joining too, perhaps this one. A random wait lets one of the two go first.
		busy := err != nil && wire.AsRefusal(err).Code == wire.Busy
		if !busy || time.Now().After(deadline) || !tasks.Sleep(ctx, time.Duration(n.random.Int64N(int64(backoff.Next()))), nil) {
			return planned, err
		}
	}
}

// tryJoin returns the state that the join leads to, and whether the node has become a guest.
func (n *Node) tryJoin(ctx context.Context, addr string, dryRun bool) (planned *ring.State, guest bool, err error) {
	cluster, err := n.fetchCluster(ctx, addr)
	if err != nil {
		return nil, false, err
	}
	current := n.consensus.State()
	if cluster.State.Cluster() == current.Cluster() {
		return current, false, nil
	}
	planned, err = n.joinChange(cluster.State)
	if err := cmp.Or(n.checkAloneAndEmpty(current), err); err != nil {
		return nil, false, admin.Refusal(err.Error())
	}
	if dryRun {
		return planned, false, nil
	}

	// The state is fetched again behind the closed gate, where this node greets nobody.
	// Two nodes can then never become each other's guests, which would leave both
	// clusters without a voter: each would have had to ask before the other closed.
	n.gate.close(errJoining)
	err = n.gate.drain(ctx)
	if err == nil {
		cluster, err = n.fetchCluster(ctx, addr)
	}
	if err == nil {
		current = n.consensus.State()
		err = n.checkAloneAndEmpty(current)
	}
	if err == nil {
		err = n.becomeGuest(ctx, current, cluster)
	}
	if err != nil {
		n.gate.open()
	}
	return planned, err == nil, err
}

// finishJoin has the running guest become a member.
func (n *Node) finishJoin(ctx context.Context) (*ring.State, error) {
	// There is no way back, so the rest goes on even if the caller gives up.
	n.tasks.Go(func(ctx context.Context) {
		if err := n.becomeMember(ctx); err != nil {
			n.stop(err)
			return
		}
		n.gate.open()
	})
	for n.gate.err() != nil {
		if !tasks.Sleep(ctx, drainPoll, nil) {
			return nil, fmt.Errorf("the join has not been agreed yet, and the node keeps trying: %w", context.Cause(ctx))
		}
	}
	return n.consensus.State(), nil
}

func (n *Node) checkAloneAndEmpty(current *ring.State) error {
	if others := len(n.others(current)); others > 0 {
		return admin.Refusal(fmt.Sprintf("cannot join: %s is in a cluster with %d other members already", n.name, others))
	}
	if keys := n.host.Usage().Keys; keys > 0 {
		return admin.Refusal(fmt.Sprintf("cannot join: %s holds %d keys, which joining would lose; start it on an empty directory", n.name, keys))
	}
	return nil
}
