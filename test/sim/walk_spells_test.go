package sim

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/stage"
)

// longestStall is far less than the time after which a node takes its disk for failed.
const longestStall = 3 * time.Second

// A trouble afflicts one node for a spell.
type trouble string

const (
	// hoards keeps the writes that it coordinates to itself, and hides also those that it would write back.
	hoards trouble = "hoards"
	hides  trouble = "hides"
	// deaf gets no copies, and unpolled no requests for its log.
	deaf     trouble = "is deaf"
	unpolled trouble = "is not polled"
	// favoured is the only node that is sent new values.
	favoured trouble = "is favoured"
	// mute answers no reads, and tardy answers them after the others.
	mute    trouble = "is mute"
	tardy   trouble = "is tardy"
	stalled trouble = "has a stalled disk"
	rotten  trouble = "has rotten records"
	down    trouble = "is down"
)

// afflictions holds the troubles that bring out each other's harm. A spell takes one of these, and sometimes two.
var afflictions = [][]trouble{
	{hoards}, {hoards}, {hoards, tardy}, {hides, mute}, {hides, mute}, {hides, unpolled}, {deaf}, {deaf}, {stalled, hoards}, {stalled, favoured},
	{stalled}, {rotten}, {rotten, deaf}, {down},
}

// A spell is a time in which one node has troubles, and no exchange, and so no sweep, makes good for them.
type spell struct {
	*walk
	victim   int
	troubles []trouble
	// alone says that no other node has any.
	alone bool
	undo  []func()
}

func (w *walk) spell() {
	s := &spell{walk: w, victim: w.anyNode(), troubles: oneOf(w.dice, afflictions...), alone: true}
	if w.dice.chance(0.2) {
		s.troubles = slices.Concat(s.troubles, oneOf(w.dice, afflictions...))
	}
	s.play()
	s.journal.note("the spell ends")
	for _, r := range w.readers {
		if w.dice.chance(0.3) {
			r.step(w.anyNode())
		}
	}
	w.spread()
}

func (s *spell) has(t trouble) bool { return slices.Contains(s.troubles, t) }

func (s *spell) play() {
	defer func() {
		for _, undo := range slices.Backward(s.undo) {
			undo()
		}
	}()
	r := oneOf(s.dice, s.readers...)
	r.catchUp()
	s.hold(stage.Exchanges())
	tails := s.tails()
	s.journal.note("n%d %q", s.victim, s.troubles)
	s.afflict()
	for range oneOf(s.dice, 1, 2, 3) {
		s.writeOnce()
		s.checkTails(tails)
		if s.dice.chance(0.5) {
			s.Pass(oneOf(s.dice, 120*time.Millisecond, 120*time.Millisecond, briefRetention/2))
		}
		switch oneOf(s.dice, 0, 0, 0, 0, 1, 2) {
		case 0:
			r.step(s.firstAsked())
			r.step(s.anyNode())
		case 1:
			s.checkCounts()
		case 2:
			r = s.newReader()
			s.readers[0], r.cursor = r, sinceNow
			r.step(s.anyNode())
		}
	}
	if s.has(deaf) {
		s.checkCounts()
	}
	if s.alone && s.has(mute) {
		s.insist(r)
	}
}

// firstAsked favours a victim that has copies which it cannot sync.
func (s *spell) firstAsked() int {
	if s.has(stalled) && !s.has(down) && s.dice.chance(0.7) {
		return s.victim
	}
	return s.anyNode()
}

func (s *spell) hold(match stage.Match) { s.undo = append(s.undo, s.Hold(match).Release) }

func (s *spell) afflict() {
	v := s.victim
	if s.has(rotten) {
		s.rot()
	}
	for _, t := range s.troubles {
		switch t {
		case hoards:
			s.hold(stage.Stores(wire.NewValue).From(v))
		case hides:
			s.hold(stage.Any[*wire.Store]().From(v))
		case deaf:
			s.hold(stage.Any[*wire.Store]().To(v))
		case favoured:
			s.hold(func(m rig.Message) bool { return stage.Stores(wire.NewValue)(m) && !stage.Any[*wire.Store]().To(v)(m) })
		case unpolled:
			s.hold(stage.Any[*wire.GetChanges]().To(v))
		case mute:
			s.hold(stage.Any[*wire.Found]().From(v))
		case tardy:
			s.undo = append(s.undo, s.Intercept(func(m rig.Message) bool {
				return stage.Any[*wire.Found]().From(v)(m) && time.AfterFunc(50*time.Millisecond, m.Deliver) != nil
			}))
		case stalled, rotten, down:
		}
	}
	switch {
	case s.has(down):
		s.Crash(v)
		s.undo = append(s.undo, func() { s.Start(v) })
	case s.has(stalled):
		release := sync.OnceFunc(s.Machine(v).Disk.Hold())
		timer := time.AfterFunc(longestStall, release)
		s.undo = append(s.undo, func() { timer.Stop() }, release)
	}
}

// rot has the victim find some of its records corrupt. The readers may then need it, as they cannot hear another node.
func (s *spell) rot() {
	var lost []string
	s.Crash(s.victim)
	for _, name := range s.names {
		if row := walkedKey(name).Bytes(); s.dice.chance(0.5) {
			s.Machine(s.victim).Disk.Corrupt(func(key []byte) bool { return key[0] == 'd' && bytes.HasSuffix(key, row) })
			lost = append(lost, name)
		}
	}
	s.Start(s.victim)
	s.Pass(walkSweep)
	for _, name := range lost {
		s.copyOn(s.victim, name)
	}
	s.checkCounts()
	// A node that has just started may have refused those reads, and no rot must be left for a later spell to add to.
	s.undo = append(s.undo, s.checkLogs)
	if other := s.anyNode(); other != s.victim && s.dice.chance(0.6) {
		s.journal.note("n%d %q", other, unpolled)
		s.hold(stage.Any[*wire.GetChanges]().To(other))
		s.alone = false
	}
}

// writeOnce mostly leaves its write on the victim alone, if the troubles allow that.
func (s *spell) writeOnce() {
	if (s.has(hoards) || s.has(hides)) && !s.has(down) && s.dice.chance(0.8) {
		key := s.anyKey()
		if s.has(stalled) { // the others then report a version that the victim's has replaced
			s.put(s.anyNode(), key, false)
		}
		s.put(s.victim, key, true)
		return
	}
	s.write()
}

// insist demands that one node's troubles do not keep a write of the others from a reader, however small its steps.
func (s *spell) insist(r *reader) {
	// Each member is the first in one step of at most five, and a few rows may come before the key's.
	const steps = 300
	via, key := s.anyNode(), s.newKey("a")
	if via == s.victim || !r.hasCursor() || !s.put(via, key, false) {
		return
	}
	r.limit = 1
	for range steps {
		if r.step(via); r.copy[key] != "" || !r.hasCursor() {
			return
		}
	}
	s.t.Fatalf("in %d steps a reader has not been given %s, which a majority has", steps, key)
}
