package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

const (
	self, member, removed ring.NodeID = 1, 2, 3

	swept vclock.Time = 1000
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newHub returns a hub with no transport: frames are handed to it, and it answers only itself.
// It says OK to all but GetSizes, which it never answers, and it cannot catch up.
func newHub(t *testing.T) *Hub {
	state := must(ring.Found(1, ring.Member{ID: self, Name: "self", Weight: 1}, 1, 1))
	state = must(must(state.Join(ring.Member{ID: removed, Name: "removed", Weight: 1})).Cancel())
	state = must(state.WithSweep(state.Swept(), int64(swept), 0))
	db := must(storage.Open(storage.Config{Engine: must(storage.OpenBadger(storage.BadgerConfig{Dir: t.TempDir(), Small: true}))}))
	group := tasks.NewGroup()
	t.Cleanup(func() {
		group.Stop()
		if err := db.Close(); err != nil {
			t.Error(err)
		}
	})
	return NewHub(Config{
		Self: self, Clock: must(clock.Open(t.Context(), db, clock.System)), Tasks: group, Log: slog.New(slog.DiscardHandler),
		Witness: must(witness.Open(witness.Config{DB: db})), Random: rand.New(rand.NewPCG(1, 1)),
		State:      func() *ring.State { return state },
		CatchUp:    func(context.Context, ring.NodeID, ring.Epoch) error { return errors.New("cut off") },
		Fenced:     func() vclock.Time { return swept },
		ReadCached: func(*wire.Read) *wire.Found { return nil },
		Handle: func(ctx context.Context, r *Request) (wire.Message, error) {
			if _, silent := r.Body.(*wire.GetSizes); silent {
				<-ctx.Done()
			}
			return &wire.OK{}, nil
		},
	})
}

func TestARequestIsHandledOnlyIfItsSenderIsInGoodStanding(t *testing.T) {
	h := newHub(t)
	box := h.Open(1)
	defer box.Close()
	future, newer := h.cfg.Clock.Wall().Add(time.Hour), h.State().Epoch()+1
	for name, c := range map[string]struct {
		from    ring.NodeID
		header  wire.Header
		request wire.Message
		handled bool
	}{
		"a member":                     {member, wire.Header{Fenced: swept}, &wire.Compare{}, true},
		"a removed node":               {removed, wire.Header{Fenced: swept}, &wire.Prepare{}, false},
		"a removed node's farewell":    {removed, wire.Header{Fenced: swept, Time: future}, &wire.Ping{}, true},
		"data from behind a sweep":     {member, wire.Header{Fenced: swept - 1}, &wire.Compare{}, false},
		"control from behind a sweep":  {member, wire.Header{}, &wire.Ping{}, true},
		"a time too far ahead":         {member, wire.Header{Time: future}, &wire.Ping{}, false},
		"an epoch that is not at hand": {member, wire.Header{Epoch: newer}, &wire.Ping{}, false},
		"anyone who is catching up":    {removed, wire.Header{Epoch: newer, Time: future}, &wire.GetState{}, true},
	} {
		// As for a relayed request, the answer goes to the origin and not to the sender.
		c.header.ReplyTo = wire.Address{Node: self, Mailbox: box.id, Tag: 7}
		h.Receive(c.from, 0, wire.Encode(c.header, c.request))
		reply := <-box.Replies()
		if _, err := expect[*wire.OK](reply.Body); (err == nil) != c.handled || reply.Tag != 7 {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
	if h.cfg.Clock.Now() >= future {
		t.Error("the clock took a time that was refused")
	}
}

// A refusal in its place would let an origin say that a write was not applied.
func TestAReplyThatFailsTheChecksIsDroppedNotTurnedIntoARefusal(t *testing.T) {
	h := newHub(t)
	box := h.Open(3)
	defer box.Close()
	header := wire.Header{Reply: true, ReplyTo: wire.Address{Node: self, Mailbox: box.id}, Fenced: swept}
	frame := wire.Encode(header, &wire.Answer{})
	h.Receive(removed, 0, frame)
	h.Receive(member, 0, frame[:len(frame)-1])
	h.Receive(member, 0, frame)
	if n := len(box.Replies()); n != 1 || (<-box.Replies()).From != member {
		t.Fatalf("%d replies came; want only the member's whole one", n)
	}
}

func TestACallFailsOnSilenceAndOnTheWrongReply(t *testing.T) {
	h := newHub(t)
	if _, err := Call[*wire.Sizes](t.Context(), h, self, &wire.GetSizes{}, time.Millisecond); !errors.Is(err, ErrSilent) {
		t.Errorf("silence gave %v", err)
	}
	if _, err := Call[*wire.Time](t.Context(), h, self, &wire.GetTime{}, time.Hour); err == nil {
		t.Error("OK was taken for a time")
	}
	if len(h.mailboxes) > 0 {
		t.Errorf("%d mailboxes are left open", len(h.mailboxes))
	}
}

func TestAQuotaBoundsRequestsButAdmitsALargeOneAlone(t *testing.T) {
	var b quota
	if !b.take(maxHandlerBytes+1) || b.take(1) {
		t.Fatal("a large request must pass, and only alone")
	}
	b.give(maxHandlerBytes + 1)
	taken := 0
	for range maxHandlers + 5 {
		if b.take(1) {
			taken++
		}
	}
	if b.give(1); taken != maxHandlers || !b.take(1) {
		t.Fatalf("took %d, or none after one had ended", taken)
	}
}

func TestBulkWorkSharesNoQueueOrQuotaWithSingleRequests(t *testing.T) {
	var q quotas
	single := &wire.Store{}
	if lane, _ := new(scratch).frame(wire.Header{}, single, wire.IsBulk(single)); lane != transport.Requests {
		t.Errorf("a single request takes lane %d", lane)
	}
	for _, m := range []wire.Message{
		&wire.Store{Bulk: true}, &wire.Read{Bulk: true}, &wire.Read{MaxBytes: 1 << 20}, &wire.Forward{Write: wire.Write{Bulk: true}},
		&wire.Scan{}, &wire.Pull{},
	} {
		if lane, out := new(scratch).frame(wire.Header{}, m, wire.IsBulk(m)); lane == transport.Requests || q.of(m, out.Size()) == q.of(single, 1) {
			t.Errorf("%+v competes with single requests", m)
		}
	}
}

// A gatedNetwork completes no dial until it is opened, so frames stay in their queues.
type gatedNetwork struct {
	transport.TCP
	open chan struct{}
}

func (n gatedNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	<-n.open
	return n.TCP.Dial(ctx, addr)
}

func TestAReplyDoesNotVanishAtAFullQueue(t *testing.T) {
	h, network, arrived := newHub(t), gatedNetwork{open: make(chan struct{})}, make(chan wire.Message, 3)
	listen := func(id ring.NodeID) *transport.Transport {
		port := must(transport.Listen(transport.Config{Network: network, Addr: "127.0.0.1:0", Self: id, Witness: new(witness.Log)}))
		t.Cleanup(func() { _ = port.Close() })
		port.Serve(transport.Handlers{
			Cluster: h.State().Cluster, Name: func(ring.NodeID) string { return "" },
			Receive: func(_ ring.NodeID, _ transport.Lane, frames ...[]byte) {
				for _, frame := range frames {
					if _, m, err := wire.Decode(frame); err == nil {
						arrived <- m
					}
				}
			},
		})
		return port
	}
	port := listen(self)
	port.Learn(member, listen(member).Addr())
	h.cfg.Transport = port

	var full error
	for full == nil {
		full = port.Enqueue(member, transport.Requests, transport.Outgoing{Frame: []byte("filler")})
	}
	header := wire.Header{ReplyTo: wire.Address{Node: member}}
	(&Request{Body: &wire.Store{}, header: header, hub: h}).reply(&wire.Stored{})
	(&Request{Body: &wire.Read{}, header: header, hub: h}).reply(&wire.Found{})
	last := port.Enqueue(member, transport.Requests, transport.Outgoing{Frame: wire.Encode(header, &wire.Ping{}), Urgent: true})
	close(network.open)
	if !errors.Is(full, transport.ErrQueueFull) || last != nil {
		t.Fatalf("filling the queue ended with %v, and its last frame got %v", full, last)
	}

	var got []string
	for !slices.Contains(got, "the last frame") {
		switch m := (<-arrived).(type) {
		case *wire.Stored:
			got = append(got, "stored")
		case *wire.Refusal:
			got = append(got, fmt.Sprint("refusal ", m.Code))
		default:
			got = append(got, "the last frame")
		}
	}
	if want := []string{"stored", fmt.Sprint("refusal ", wire.Busy), "the last frame"}; !slices.Equal(got, want) {
		t.Errorf("a reply vanished: got %q, want %q", got, want)
	}
}
