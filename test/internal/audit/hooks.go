package audit

import (
	"reflect"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/vclock"
)

// A hook holds the functions that hear of one kind of event.
type hook[E any] []func(E)

func (h *hook[E]) add(f func(E)) { *h = append(*h, f) }

func (h hook[E]) call(e E) {
	for _, f := range h {
		f(e)
	}
}

// hooks is all that a rule can subscribe to. For messages it uses onSend, onArrival, onAnswer and onReply.
type hooks struct {
	onOp    hook[history.Op]
	onPage  hook[history.Page]
	onState hook[*ring.State]
	onStart hook[*process]
	onRow   hook[rowChange]
	// onReceipt hears of a receipt row that is written over.
	onReceipt hook[rowChange]
	// onExemptRow takes the place of onRow for the buckets that are dropped, and hears of a process's first rows too.
	onExemptRow hook[rowChange]
	// onSync comes after all the rows of a group.
	onSync  hook[*process]
	onLoss  hook[loss]
	onCopy  hook[sighting]
	onBirth hook[birth]

	// onExempt takes the place of onMessage for the buckets that are dropped.
	onMessage, onExempt map[topic]hook[call]
}

func newHooks() hooks { return hooks{onMessage: map[topic]hook[call]{}} }

// A stage is one of the four moments in the life of a request.
type stage uint8

const (
	sent stage = iota
	arrived
	answered
	replied
)

type topic struct {
	stage   stage
	request reflect.Type
}

// A call is a request at one stage.
type call struct {
	// process is where that stage takes place, and peer the node at the other end.
	*process
	peer   ring.NodeID
	header wire.Header
	// arrival is set where the request is served.
	arrival        *arrival
	request, reply wire.Message
}

// An arrival says how things stood with a process when a request reached it, and so before it was served.
// A request may arrive again before it has been answered. The answers are then judged by its first arrival.
type arrival struct {
	request    wire.Message
	seq        int
	state      *ring.State
	fenced     vclock.Time
	unanswered int
	// header is the request's, and repeated says that it has arrived again.
	header   wire.Header
	repeated bool
	// instant is the first event at the time of the arrival, and swept a mark that the process knew before then.
	instant int
	swept   vclock.Time
}

// converse pairs each reply with its request.
func (a *auditor) converse(p *process, m *peer.Passage) {
	c, address := call{process: p, peer: m.Peer, header: m.Header}, m.Header.ReplyTo
	var at stage
	switch {
	case !m.Header.Reply && m.Sent:
		at, c.request, p.asked[address] = sent, m.Body, m.Body
	case !m.Header.Reply:
		if p.serving[address] == nil {
			p.serving[address] = &arrival{request: m.Body, seq: a.seq, state: p.state, fenced: p.fenced, header: m.Header, instant: a.instant, swept: a.surelySwept(p)}
		}
		at, c.request, c.arrival = arrived, m.Body, p.serving[address]
		c.arrival.unanswered, c.arrival.repeated = c.arrival.unanswered+1, c.arrival.seq != a.seq
	case m.Sent:
		at, c.reply, c.arrival = answered, m.Body, p.serving[address]
		if c.arrival == nil {
			return // a refusal in place of a reply that could not leave
		}
		c.request = c.arrival.request
		if c.arrival.unanswered--; c.arrival.unanswered == 0 {
			delete(p.serving, address)
		}
	default:
		at, c.request, c.reply = replied, p.asked[address], m.Body
	}
	t := topic{at, reflect.TypeOf(c.request)}
	if exempt(keyOf(c.request)) {
		a.onExempt[t].call(c)
		return
	}
	a.spellOut(&c)
	a.onMessage[t].call(c)
}

// spellOut puts the reader's own copy in the place of a reply that says it has the same.
func (a *auditor) spellOut(c *call) {
	read, _ := c.request.(*wire.Read)
	switch found, _ := c.reply.(*wire.Found); {
	case read == nil || found == nil:
	case found.Same:
		c.reply = a.ownCopies[read.Have]
	case c.peer == c.id && !read.WantReceipts:
		a.ownCopies[found.Copy.Object.Digest()] = found
	}
}

func onRequest[Q wire.Message](a *auditor, at stage, f func(call, Q)) {
	t := topic{at, reflect.TypeFor[Q]()}
	a.onMessage[t] = append(a.onMessage[t], func(c call) { f(c, c.request.(Q)) })
}

func onPair[Q, R wire.Message](a *auditor, at stage, f func(call, Q, R)) {
	onRequest(a, at, func(c call, request Q) {
		if reply, ok := c.reply.(R); ok {
			f(c, request, reply)
		}
	})
}

// onSend hears of a request as it leaves, and onArrival as it reaches a process.
func onSend[Q wire.Message](a *auditor, f func(call, Q))    { onRequest(a, sent, f) }
func onArrival[Q wire.Message](a *auditor, f func(call, Q)) { onRequest(a, arrived, f) }

// onAnswer hears of a reply as it leaves, and onReply as it reaches the asker, who may no longer want it.
func onAnswer[Q, R wire.Message](a *auditor, f func(call, Q, R)) { onPair(a, answered, f) }
func onReply[Q, R wire.Message](a *auditor, f func(call, Q, R))  { onPair(a, replied, f) }
