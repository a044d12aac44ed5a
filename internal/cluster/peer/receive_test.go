package peer

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// inBursts calls test with the headers of bursts in which only one, at each place in turn, fails a check.
func inBursts(t *testing.T, h *Hub, test func(t *testing.T, box *Mailbox, headers []wire.Header, bad int)) {
	t.Helper()
	for name, spoil := range map[string]func(*wire.Header){
		"behind a sweep":       func(header *wire.Header) { header.Fenced-- },
		"a later epoch":        func(header *wire.Header) { header.Epoch++ },
		"a time too far ahead": func(header *wire.Header) { header.Time = header.Time.Add(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			for bad := range 3 {
				box, headers := h.Open(3), make([]wire.Header, 3)
				for i := range headers {
					headers[i] = wire.Header{ReplyTo: box.address(uint32(i)), Epoch: h.State().Epoch(), Time: h.cfg.Clock.Now(), Fenced: swept}
				}
				spoil(&headers[bad])
				test(t, box, headers, bad)
				box.Close()
			}
		})
	}
}

func receiveAll(h *Hub, from ring.NodeID, headers []wire.Header, m wire.Message) {
	var frames [][]byte
	for _, header := range headers {
		frames = append(frames, wire.Encode(header, m))
	}
	h.Receive(from, 0, frames...)
}

var (
	someKey   = object.Key{Bucket: "b", Name: "k"}
	someStore = &wire.Store{Key: someKey}
	someRead  = &wire.Read{Key: someKey, MaxBytes: 100}
)

func TestABurstIsServedButForTheRequestThatFailsACheck(t *testing.T) {
	h := newHub(t)
	h.cfg.ReadCached = func(*wire.Read) *wire.Found { return &wire.Found{} }
	for _, request := range []wire.Message{someStore, someRead} {
		inBursts(t, h, func(t *testing.T, box *Mailbox, headers []wire.Header, bad int) {
			for _, from := range []ring.NodeID{member, removed} {
				receiveAll(h, from, headers, request)

				for range headers {
					reply := <-box.Replies()
					if _, refused := reply.Body.(*wire.Refusal); refused != (from == removed || int(reply.Tag) == bad) {
						t.Errorf("%T %d from %v, where %d is bad, has the wrong answer %+v", request, reply.Tag, from, bad, reply.Body)
					}
				}
			}
		})
	}
}

func TestABurstIsDeliveredButForTheReplyThatFailsACheck(t *testing.T) {
	h := newHub(t)
	var heard ring.Epoch
	h.cfg.Heard = func(_ ring.NodeID, epoch ring.Epoch) { heard = epoch }
	inBursts(t, h, func(t *testing.T, box *Mailbox, headers []wire.Header, bad int) {
		for i := range headers {
			headers[i].Reply = true
		}
		// A reply from a later epoch counts, and has the node catch up.
		want, wantHeard := []uint32{0, 1, 2}, headers[bad].Epoch
		if wantHeard == h.State().Epoch() {
			want, wantHeard = slices.Delete(want, bad, bad+1), 0
		}
		heard = 0

		receiveAll(h, member, headers, &wire.Stored{})

		var got []uint32
		for len(box.Replies()) > 0 {
			got = append(got, (<-box.Replies()).Tag)
		}
		if !slices.Equal(got, want) || heard != wantHeard {
			t.Errorf("got the replies %v and heard of epoch %d, want %v and %d", got, heard, want, wantHeard)
		}
	})
}

func TestAStoreThatMustWaitHoldsUpNoOtherOfItsBurst(t *testing.T) {
	h, room := newHub(t), make(chan struct{})
	h.cfg.Handle = func(ctx context.Context, r *Request) (wire.Message, error) {
		if r.header.ReplyTo.Tag == 0 {
			select {
			case <-room:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		return &wire.Stored{}, nil
	}
	box := h.Open(2)
	defer box.Close()
	now := h.cfg.Clock.Now()

	receiveAll(h, member, []wire.Header{{ReplyTo: box.address(0), Time: now, Fenced: swept}, {ReplyTo: box.address(1), Time: now, Fenced: swept}}, someStore)

	first := <-box.Replies()
	close(room)
	second := <-box.Replies()
	if _, stored := second.Body.(*wire.Stored); first.Tag != 1 || second.Tag != 0 || !stored {
		t.Errorf("got %+v, and then %+v", first, second)
	}
}
