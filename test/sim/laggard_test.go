package sim

import (
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// A laggard is a machine that runs on an old copy of a disk. From its first handshake with a witness
// on, and through any restart, it must not count for a partition until it has heard from all the
// other owners, nor vote until it has heard from all the other voters.
//
// Few lapses of that kind would reach a client, since the other owner in a quorum mostly has the write.
type laggard struct {
	t       *recorder
	machine *machine
	snapshot

	mu sync.Mutex
	// shown says that a witness has shown it a heartbeat which the copy lacks. Asked has the requests since.
	shown bool
	asked map[wire.Address]question
	// tainted lists the mailboxes that have a copy of its own from before. They are true once a witness has added one.
	tainted map[uint64]bool

	compared map[ring.NodeID]bool
	madeUp   map[ring.Partition]bool
	// polls has the epoch of each request for votes, and promises the lowest answer of each voter.
	polls    map[wire.Address]ring.Epoch
	promises map[ring.Epoch]map[ring.NodeID]wire.Ballot
	recalled bool
}

// A question is a request, and for a vote the greatest promise that the laggard had been told of by then.
type question struct {
	body     wire.Message
	promised wire.Ballot
}

// follow must come before the first process starts on the copy.
func (w *world) follow(m *machine, s snapshot) {
	w.laggard.Store(&laggard{
		t: w.t, machine: m, snapshot: s, asked: map[wire.Address]question{}, tainted: map[uint64]bool{},
		compared: map[ring.NodeID]bool{}, madeUp: map[ring.Partition]bool{},
		polls: map[wire.Address]ring.Epoch{}, promises: map[ring.Epoch]map[ring.NodeID]wire.Ballot{},
	})
}

// noteHandshake relies on frames coming only after both sides have checked what they were shown.
func (l *laggard) noteHandshake(f fakenet.Frame) {
	name := l.machine.Name
	if f.From == name && slices.Contains(l.witnesses, f.To) ||
		f.To == name && slices.Contains(l.witnesses, f.From) && f.Hello().Seen.Count > l.heartbeat {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.shown = true
	}
}

// unexposed reports whether there is a laggard that no witness has met yet.
func (l *laggard) unexposed() bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.shown
}

func (l *laggard) hear(p peer.Passage) {
	if p.Self != l.id {
		return // the copy was too old, and a new node has replaced it
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if p.Header.Reply && !p.Sent {
		l.noteReply(p)
	}
	l.noteProgress(p.State)
	switch address := p.Header.ReplyTo; {
	case p.Sent && p.Header.Reply:
		l.judge(p, l.asked[address])
	case p.Sent:
		l.noteRequest(p)
	case l.shown && !p.Header.Reply:
		if _, repeated := l.asked[address]; !repeated {
			l.asked[address] = question{p.Body, l.promiseFor(p.Body)}
		}
	}
}

func (l *laggard) noteRequest(p peer.Passage) {
	switch m := p.Body.(type) {
	case *wire.GetVote:
		l.polls[p.Header.ReplyTo] = m.Epoch
	case *wire.Store:
		if m.Purpose == wire.WriteBack && l.tainted[p.Header.ReplyTo.Mailbox] {
			l.t.Errorf("%s made a quorum for %v with what it had read from its old copy", l.machine.Name, m.Key)
		}
		// A read that has its quorum needs no witness any more.
		delete(l.tainted, p.Header.ReplyTo.Mailbox)
	}
}

func (l *laggard) noteReply(p peer.Passage) {
	address := p.Header.ReplyTo
	switch m := p.Body.(type) {
	case *wire.Found:
		if _, tainted := l.tainted[address.Mailbox]; tainted || p.Peer == l.id && !l.shown {
			member, _ := p.State.Member(p.Peer)
			l.tainted[address.Mailbox] = slices.Contains(l.witnesses, member.Name)
		}
	case *wire.Roots:
		l.compared[p.Peer] = true
	case *wire.Vote:
		epoch, polled := l.polls[address]
		if !polled {
			return
		}
		if l.promises[epoch] == nil {
			l.promises[epoch] = map[ring.NodeID]wire.Ballot{}
		}
		if earlier, ok := l.promises[epoch][p.Peer]; !ok || m.Promised.Compare(earlier) < 0 {
			l.promises[epoch][p.Peer] = m.Promised
		}
	}
}

func (l *laggard) noteProgress(state *ring.State) {
	for p := range ring.Partition(state.Partitions()) {
		owners := state.Placement(p).All()
		unheard := func(id ring.NodeID) bool { return id != l.id && !l.compared[id] && state.Fate(id) != ring.Removed }
		l.madeUp[p] = l.madeUp[p] || !slices.Contains(owners, l.id) || !slices.ContainsFunc(owners, unheard)
	}
	l.recalled = l.recalled || !slices.ContainsFunc(state.Voters(), func(id ring.NodeID) bool {
		_, heard := l.promises[state.Epoch()+1][id]
		return id != l.id && !heard
	})
}

func (l *laggard) promiseFor(request wire.Message) (greatest wire.Ballot) {
	if m, ok := request.(*wire.Prepare); ok {
		for _, promised := range l.promises[m.Epoch] {
			if promised.Compare(greatest) > 0 {
				greatest = promised
			}
		}
	}
	return greatest
}

// judge takes a reply of the laggard's.
func (l *laggard) judge(p peer.Passage, q question) {
	if _, refused := p.Body.(*wire.Refusal); refused {
		return
	}
	var counted []ring.Partition
	countFor := func(key object.Key) { counted = append(counted, p.State.Locate(key.Hash())) }
	switch m := q.body.(type) {
	case *wire.Read:
		countFor(m.Key)
	case *wire.Store:
		countFor(m.Key)
	case *wire.PrepareKey:
		countFor(m.Key)
	case *wire.Scan:
		unsure := p.Body.(*wire.Scanned).CannotTell
		counted = slices.DeleteFunc(p.State.Held(l.id), func(p ring.Partition) bool { return slices.Contains(unsure, p) })
	case *wire.Prepare, *wire.Accept:
		if !l.recalled {
			l.t.Errorf("%s, an old copy, votes before it has heard from all the other voters", l.machine.Name)
		} else if vote := p.Body.(*wire.Vote); vote.Promised.Compare(q.promised) < 0 {
			l.t.Errorf("%s, an old copy, has promised only %v, though it may have promised %v", l.machine.Name, vote.Promised, q.promised)
		}
	}
	for _, partition := range counted {
		if !l.madeUp[partition] {
			l.t.Errorf("%s, an old copy, answers a %T for partition %d before it has heard from all the other owners", l.machine.Name, q.body, partition)
		}
	}
}
