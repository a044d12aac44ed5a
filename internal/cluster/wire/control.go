package wire

import (
	"cmp"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// Ping does nothing. A node catches up before it handles a request, so OK says
// that it has stored the sender's epoch.
type Ping struct{}

// Advance asks a node to store the sender's heartbeat, and a new one of its own, which
// its OK then carries. Nodes send it as they start and as they stop.
type Advance struct{}

// GetState asks for the cluster state. State answers.
type GetState struct {
	// Cluster and Since name the state that the sender has, if it wants only what has changed.
	Cluster ring.ClusterID
	Since   ring.Epoch
	// Start is where a page of the whole state begins.
	Start ring.Key
}

// State is a part of a node's cluster state, and the addresses that it knows.
type State struct {
	// Delta is what has changed or, if its From is zero, a page of the whole state.
	Delta *ring.Delta
	// Next is where the next page begins, if there is one.
	Next  *ring.Key
	Addrs map[ring.NodeID]string
	// Now is the hybrid time, for a joiner. It may be far ahead of clocks that have been set back.
	Now vclock.Time
	// Heartbeats make a joiner a witness of the members, as far as the sender is one.
	Heartbeats map[ring.NodeID]witness.Heartbeat
}

// GetEpoch asks for the number of a node's cluster state, once that is at least the
// sender's. Unlike Ping it is answered whatever the clocks say. Epoch answers.
type GetEpoch struct{}

// Epoch is the latest that a node has stored.
type Epoch struct{ Epoch ring.Epoch }

// Waiting answers a stranger's GetState, from a new node that has yet to join or found a cluster.
type Waiting struct{ Join []string }

// A Ballot orders the attempts to choose one epoch.
type Ballot struct {
	Round uint64
	Node  ring.NodeID
}

// Compare orders ballots.
func (b Ballot) Compare(c Ballot) int {
	return cmp.Or(cmp.Compare(b.Round, c.Round), cmp.Compare(b.Node, c.Node))
}

// Prepare is the first phase of Paxos for Epoch. Vote answers.
type Prepare struct {
	Epoch  ring.Epoch
	Ballot Ballot
}

// Accept is the second phase, for the epoch that Delta leads to. Vote answers.
type Accept struct {
	Ballot Ballot
	Delta  *ring.Delta
}

// GetVote asks what a voter has promised and accepted for Epoch, and changes nothing. Vote answers.
type GetVote struct{ Epoch ring.Epoch }

// Vote is an acceptor's answer.
type Vote struct {
	Granted  bool
	Promised Ballot
	// Accepted is the last Accept that it granted for this epoch, if any.
	Accepted *Accept
}

// GetTime asks for a node's wall clock. Time answers.
type GetTime struct{}

// Time is a wall clock's reading, trusted or not.
type Time struct {
	Wall vclock.Time
	// Disputed says that the node's peers have contradicted it.
	Disputed bool
}

// GetProgress asks how far a member is with its part of a move. Progress answers.
type GetProgress struct{}

// Progress is a member's report on the copies that it must complete.
type Progress struct {
	// Layout is that of the state that the report is about.
	Layout ring.Epoch
	// Complete is the only field that may finish a move: an empty report must not.
	Complete bool
	// Pending counts the partitions that it has yet to complete, and Copied the
	// complete ones that it did not own before.
	Pending, Copied int
	// Bytes is what it has received in the time Elapsed.
	Bytes   int64
	Elapsed time.Duration
	// Stall is why the last try failed.
	Stall string
}

// A Step is one stage of a sweep, which every member finishes before any starts the next.
type Step uint8

// The steps, in order.
const (
	Collect Step = iota
	Drain
	Fence
	Exchange
)

// Sweep asks a member to take a step. Swept answers.
type Sweep struct {
	Layout ring.Epoch
	Step   Step
	Mark   vclock.Time
}

// Swept reports on a step. Until it is Done the driver asks again.
type Swept struct {
	Done bool
	// Now and RetryWindow answer Collect.
	Now         vclock.Time
	RetryWindow time.Duration
}

// GetSizes asks how much a member holds. Sizes answers.
type GetSizes struct{}

// Sizes holds the bytes in each partition.
type Sizes struct{ Bytes map[ring.Partition]int64 }

func (*GetState) class() Class    { return Basic }
func (*Advance) class() Class     { return Basic }
func (*Waiting) class() Class     { return Basic }
func (*GetVote) class() Class     { return Control }
func (*State) class() Class       { return Basic }
func (*GetEpoch) class() Class    { return Basic }
func (*Epoch) class() Class       { return Basic }
func (*GetTime) class() Class     { return Basic }
func (*Time) class() Class        { return Basic }
func (*Ping) class() Class        { return Control }
func (*Prepare) class() Class     { return Control }
func (*Accept) class() Class      { return Control }
func (*Vote) class() Class        { return Control }
func (*GetProgress) class() Class { return Control }
func (*Progress) class() Class    { return Control }
func (*Sweep) class() Class       { return Control }
func (*Swept) class() Class       { return Control }
func (*GetSizes) class() Class    { return Control }
func (*Sizes) class() Class       { return Control }

var errNoState = errors.New("the cluster state is missing")

func (m *State) validate() error {
	if m.Delta == nil {
		return errNoState
	}
	return nil
}

func (m *Accept) validate() error {
	if m.Delta == nil {
		return errNoState
	}
	return nil
}

func (m *Vote) validate() error {
	if m.Accepted == nil {
		return nil
	}
	return m.Accepted.validate()
}
