package sim

import (
	"strings"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/fakenet"
	"github.com/kvd/kvd/test/internal/workload"
)

const (
	// jamValueBytes is about as much as an answer can hold without a reservation.
	// The answers to jamReads reads of that overflow the queue to a peer.
	jamValueBytes, jamReads = budget.Small - 8<<10, 320
	// drainFor is ample for the queues to empty, as sending takes no time.
	drainFor = 100 * time.Millisecond
)

var jamKey = workload.Key{Bucket: "large", Name: "jam"}

// A jam is a node that stops reading from its peers while their answers to it pile
// up. A full queue may turn an answer into a refusal, but must not make it vanish.
type jam struct {
	name     string
	id       ring.NodeID
	released chan struct{}

	mu sync.Mutex
	// owed has, for each peer that is stuck, the answers that it has given since and that have yet to leave it.
	owed map[string]map[wire.Address]wire.Message
}

func (w *world) jamNode() {
	if !w.pause(w.length / 2) {
		return
	}
	m := w.anyMachine()
	client, n, peers := w.client(m), m.Node(), w.acquaintedWith(m)
	if r, err := client.Put(w.calm, jamKey, strings.Repeat("v", jamValueBytes), workload.Options{}); err != nil || !r.OK() || !alive(n) {
		return
	}
	w.journal.note("%s stops reading", m.Name)
	j := &jam{name: m.Name, id: n.ID(), released: make(chan struct{}), owed: map[string]map[wire.Address]wire.Message{}}
	w.jam.Store(j)
	defer w.jam.Store(nil)
	for range jamReads {
		_, _ = client.Get(w.calm, jamKey, workload.Options{Query: "r=all&timeout=1"}) // no answer can arrive
	}
	w.pause(time.Second)
	vanished := j.release()
	w.journal.note("%s reads again", m.Name)
	for _, other := range peers() {
		if answer := vanished[other.Name]; answer != nil && alive(n) {
			w.t.Errorf("a %T from %s to %s vanished at a full queue", answer, other.Name, m.Name)
		}
	}
}

// hear takes a message of the node on the named machine.
func (j *jam) hear(name string, p peer.Passage) {
	switch p.Body.(type) {
	case *wire.Found, *wire.Stored:
		j.mu.Lock()
		defer j.mu.Unlock()
		if owed := j.owed[name]; owed != nil && p.Sent && p.Peer == j.id && !j.over() {
			owed[p.Header.ReplyTo] = p.Body
		}
	}
}

// hold blocks the connection for single requests until the jam is over. It then takes the large answers, which nobody awaits.
func (j *jam) hold(f fakenet.Frame) (taken bool) {
	if f.To != j.name {
		return false
	}
	reply, stuck := j.seeLeave(f), f.Lane == transport.Requests
	j.mu.Lock()
	if stuck && j.owed[f.From] == nil {
		j.owed[f.From] = map[wire.Address]wire.Message{}
	}
	j.mu.Unlock()
	if stuck {
		<-j.released
	}
	return stuck && reply && len(f.Data) > jamValueBytes
}

// seeLeave notes that a frame has left its sender, and reports whether it is a reply.
func (j *jam) seeLeave(f fakenet.Frame) bool {
	header, _, _ := wire.Decode(f.Data)
	j.mu.Lock()
	defer j.mu.Unlock()
	if header.Reply && f.To == j.name {
		delete(j.owed[f.From], header.ReplyTo)
	}
	return header.Reply
}

func (j *jam) over() bool {
	select {
	case <-j.released:
		return true
	default:
		return false
	}
}

// release lets the queues drain, and returns one answer of each peer's that has not left it.
func (j *jam) release() map[string]wire.Message {
	close(j.released)
	time.Sleep(drainFor)
	j.mu.Lock()
	defer j.mu.Unlock()
	vanished := map[string]wire.Message{}
	for name, answers := range j.owed {
		for _, answer := range answers {
			vanished[name] = answer
		}
	}
	return vanished
}
