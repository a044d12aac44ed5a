package sim

import (
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/fakenet"
)

// A kind is the first byte of a frame. Telling frames apart by it saves decoding most of them.
type kind byte

func kindOf(m wire.Message) kind { return kind(wire.Encode(wire.Header{}, m)[0]) }

var (
	forwardKind = kindOf(&wire.Forward{})
	proposeKind = kindOf(&wire.Propose{})
	// keyKinds are those that can concern a key. Only they are remembered.
	keyKinds = []kind{
		forwardKind, kindOf(&wire.Answer{}), kindOf(&wire.Read{}), kindOf(&wire.Inspect{}), kindOf(&wire.Found{}),
		kindOf(&wire.Store{}), kindOf(&wire.Stored{}), kindOf(&wire.Rows{}), kindOf(&wire.Refusal{}),
		kindOf(&wire.Scan{}), kindOf(&wire.Scanned{}),
		proposeKind, kindOf(&wire.Decision{}), kindOf(&wire.PrepareKey{}), kindOf(&wire.KeyPromise{}), kindOf(&wire.AcceptKey{}),
	}
)

// A packet is a frame that was sent, and what became of it.
type packet struct {
	from, to string
	data     []byte
	sent     time.Time
	// delays has an entry for each delivery: none if it was lost.
	delays []time.Duration
}

func (p packet) kind() kind { return kind(p.data[0]) }

// A network decides the fate of each frame between nodes.
type network struct {
	dice *dice
	// The chances of each fault, by kind of frame: a protocol's races lie where
	// one kind of message is late while the others are prompt.
	late, lost, doubled [256]float64
	jitter, longest     time.Duration

	mu      sync.Mutex
	healed  bool
	packets []packet
}

func newNetwork(s scenario) *network {
	d := newDice(s.seed, 1)
	n := &network{dice: d, longest: oneOf(d, s.timeout/2, 2*s.timeout, s.length)}
	afflict := func(f fault, chances *[256]float64, usual, worst float64) {
		if !s.has(f) {
			return
		}
		usual *= d.float()
		for k := range chances {
			if chances[k] = usual; d.chance(0.2) {
				chances[k] = worst * d.float()
			}
		}
	}
	afflict(delay, &n.late, 0.1, 0.7)
	afflict(loss, &n.lost, 0.06, 0.4)
	afflict(duplication, &n.doubled, 0.1, 0.5)
	// TCP delivers a frame at most once, and "not-applied" relies on that.
	n.doubled[forwardKind], n.doubled[proposeKind] = 0, 0
	if s.has(delay) && d.chance(0.5) {
		// Origins then turn to further owners, which mint twins and duel as proposers.
		n.late[forwardKind], n.late[proposeKind] = 0.4, 0.4
	}
	for _, step := range s.theme.slow {
		if s.has(delay) {
			n.late[kindOf(step)] = 0.5
		}
	}
	if s.has(reordering) {
		n.jitter = oneOf[time.Duration](d, 1, 5, 25) * time.Millisecond
	}
	return n
}

// carry is the interceptor.
func (n *network) carry(f fakenet.Frame) (taken bool) {
	p := packet{from: f.From, to: f.To, data: f.Data, sent: time.Now()}
	n.mu.Lock()
	if n.healed {
		p.delays = []time.Duration{0}
	} else {
		p.delays = n.fate(p.kind())
	}
	if slices.Contains(keyKinds, p.kind()) {
		n.packets = append(n.packets, p)
	}
	n.mu.Unlock()

	taken = true
	for _, d := range p.delays {
		if d == 0 {
			taken = false
		} else {
			time.AfterFunc(d, f.Deliver)
		}
	}
	return taken
}

func (n *network) fate(k kind) (delays []time.Duration) {
	d := n.dice
	switch {
	case d.chance(n.lost[k]):
	case d.chance(n.late[k]):
		delays = append(delays, d.mostlyShort(n.longest))
	default:
		delays = append(delays, d.upTo(n.jitter))
	}
	if d.chance(n.doubled[k]) {
		delays = append(delays, 1+d.mostlyShort(n.longest))
	}
	return delays
}

// heal stops new faults. Frames that are on their way still arrive late.
func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.healed = true
}

func (n *network) sent() []packet {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.packets
}
