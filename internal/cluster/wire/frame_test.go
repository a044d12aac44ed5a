package wire

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

var (
	header = Header{Reply: true, ReplyTo: Address{1 << 60, 2 << 60, 3 << 28}, Epoch: 4, Time: 5, Fenced: 6, Heartbeat: witness.Heartbeat{Count: 7, Run: 8}}
	key    = object.Key{Type: "t", Bucket: "b", Name: "\x00\xff"}
)

// samples has a valid message of every kind.
func samples(tb testing.TB) []Message {
	state, err := ring.Found(1, ring.Member{ID: 1, Name: "a", Weight: 1}, 2, 3)
	if err != nil {
		tb.Fatal(err)
	}
	id, pairs := object.RequestID{1}, []object.Pair{{Name: "n_bin", Value: "v"}}
	// An empty value must not come back as a tombstone.
	empty := object.Sibling{Dot: vclock.Dot{Actor: 1 << 63, Time: 2}, Stamp: object.Stamp{Time: 1, Request: id}, Content: &object.Content{}}
	full := object.Sibling{Dot: vclock.Dot{Actor: 1, Time: 4}, Stamp: object.Stamp{Time: 3}, Repeatable: true, Content: &object.Content{
		Value: []byte("v"), MediaType: "m", Charset: "c", Encoding: "e", Meta: pairs, Indexes: pairs, Links: []object.Link{{Tag: "t"}}, Expires: 9,
	}}
	o := object.Object{}.Write(empty, vclock.Clock{}).Write(full, vclock.Clock{})
	slot := Slot{Ballot: 5, Object: o, Receipts: []Receipt{{id, object.Matched.Dot(5)}}, Applied: true}
	condition := object.Condition{Match: []string{"a", ""}, NoneMatch: []string{"*"}, UnmodifiedSince: new(int64(0)), Version: &o.Clock}
	held, chain := Copy{o, []Receipt{{id, empty.Dot}}, &slot}, []Hop{{1, "a"}}
	whole, _ := state.Page(ring.Key{}, 1)
	whole.Entries = []ring.Entry{{Props: map[string]string{}}, {Key: ring.Key{Scope: ring.Scope{Type: "t", Bucket: "deleted"}}}}
	span, accept := Range{7, 1, Receipts, []byte{1, 2}, []byte{1, 'k'}}, &Accept{Ballot{1, 2}, whole}
	given := []Message{
		&Refusal{TooLarge, "why", 9}, &Read{Key: key, Request: id, Probe: true, Stamp: 3, Announce: true, MaxBytes: 9, Bulk: true}, &Found{Copy: held, Rival: 4, Dropped: true}, &Inspect{Key: key},
		&Store{Key: key, Began: 1, Purpose: Hint, Copy: held, Bulk: true, WantRetried: true}, &Stored{Twins: []vclock.Dot{full.Dot}, Retried: 3},
		&Forward{Write: Write{key, 1, full, o.Clock, 7, true}, Answers: -1, Chain: chain}, &Answer{Chain: chain, Refusal: &Refusal{}, Minted: true},
		&Compare{[]ring.Partition{1}, 7}, &Roots{map[ring.Partition]Root{1: {Damaged: true}}}, &Leaves{Digests: [LeafCount]uint64{255: 1}, Damaged: []byte{255}, MaxBytes: 9},
		&Pull{span, []uint64{1}, 9}, &Rows{Range: span, Rows: []Row{{key, held}}, Next: []byte{2}, Damaged: []object.Key{key}, Corrupt: true},
		&State{whole, &ring.Key{Token: "t"}, map[ring.NodeID]string{1: "a:1"}, 9, map[ring.NodeID]witness.Heartbeat{1: header.Heartbeat}}, accept, &Vote{Accepted: accept},
		&Scanned{Rows: []IndexRow{{[]byte{1}, 2}}, CannotTell: []ring.Partition{1}},
		&Propose{Write{key, 1, full, o.Clock, 7, true}, true, condition, 9, true, true, true}, &Decision{object.NoMatch, 5, &Refusal{Code: Outbid}, true},
		&PrepareKey{key, 1, 5, 2, []object.RequestID{id}, 9, true}, &KeyPromise{held, 3, []object.RequestID{id}}, &AcceptKey{key, 1, slot, true, true, true},
	}
	all := make([]Message, len(kinds))
	for i, kind := range kinds {
		all[i] = reflect.New(reflect.TypeOf(kind).Elem()).Interface().(Message)
		for _, m := range given {
			if reflect.TypeOf(m) == reflect.TypeOf(kind) {
				all[i] = m
			}
		}
	}
	return all
}

func TestEveryMessageSurvivesItsFrameButNoCut(t *testing.T) {
	for _, m := range samples(t) {
		frame := Encode(header, m)
		h, got, err := Decode(frame)
		if err != nil || h != header || !alike(got, m) {
			t.Errorf("%+v came back as %+v, %+v, %v", m, got, h, err)
		}
		for size := range frame {
			if _, _, err := Decode(frame[:size]); err == nil {
				t.Errorf("%T was accepted with %d of %d bytes", m, size, len(frame))
			}
		}
	}
}

// alike compares cluster states by their encodings, as an empty map of theirs may come back as nil.
func alike(a, b Message) bool {
	if ClassOf(a) == Control || ClassOf(a) == Basic {
		return string(Encode(header, a)) == string(Encode(header, b))
	}
	return reflect.DeepEqual(a, b)
}

func TestTheNumbersOfMessagesNeverChange(t *testing.T) {
	const released = `Refusal OK Read Found Store Stored Forward Answer Compare Roots GetLeaves Leaves Pull Rows Ping GetState State
		Prepare Accept Vote GetTime Time GetProgress Progress Sweep Swept GetSizes Sizes Inspect Scan Scanned`
	for i, name := range strings.Fields(released) {
		if got := fmt.Sprintf("%T", kinds[i]); got != "*wire."+name {
			t.Errorf("message %d is %s; peers take it for %s", i, got, name)
		}
	}
}

func TestAMessageThatItsHandlerCannotRelyOnIsRefused(t *testing.T) {
	uncovered := Copy{Object: object.Object{Siblings: []object.Sibling{{Dot: vclock.Dot{Time: 1}}}}}
	for _, m := range []Message{
		&Read{}, &Inspect{}, &Forward{}, &Store{}, &Store{Key: key, Copy: uncovered}, &Found{Copy: uncovered},
		&Rows{Rows: []Row{{}}}, &Rows{Damaged: []object.Key{{}}}, &Rows{Rows: []Row{{key, uncovered}}}, &GetLeaves{Section: Sections}, &Pull{Range: Range{Section: Sections}},
		&Propose{}, &PrepareKey{}, &KeyPromise{Copy: uncovered}, &AcceptKey{Key: key}, &Store{Key: key, Copy: Copy{Slot: &Slot{Ballot: 1, Object: uncovered.Object}}},
		&State{}, &Accept{}, &Vote{Accepted: &Accept{}},
	} {
		if _, _, err := Decode(Encode(header, m)); err == nil {
			t.Errorf("accepted %T%+v", m, m)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range samples(f) {
		f.Add(Encode(header, m))
	}
	f.Add([]byte{0xff, headerSize: 0x80})
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, m, err := Decode(frame)
		if err != nil {
			return
		}
		// A node relays and stores what it accepts, so the next one must accept that too.
		if again, _, err := Decode(Encode(h, m)); err != nil || again != h {
			t.Fatalf("%T cannot be passed on: %v", m, err)
		}
	})
}

func TestAFrameInPartsHasTheSameBytesAndSharesItsValues(t *testing.T) {
	for _, sizes := range [][]int{{1}, {1 << 16}, {1 << 20, 3, 20 << 10}, {0, 1<<16 - 1, 1 << 17}} {
		var o object.Object
		for i, size := range sizes {
			content := &object.Content{Value: bytes.Repeat([]byte{byte(i + 1)}, size), MediaType: "m"}
			o = o.Write(object.Sibling{Dot: vclock.Dot{Actor: 1, Time: vclock.Time(i + 1)}, Content: content}, vclock.Clock{})
		}
		m := &Found{Copy: Copy{Object: o}}
		first, rest := EncodeParts(header, m, nil)
		if !bytes.Equal(bytes.Join(append([][]byte{first}, rest...), nil), Encode(header, m)) {
			t.Errorf("with values of %v bytes, the parts differ from the whole", sizes)
		}
		if sizes[0] > maxCopied && &rest[0][0] != &o.Siblings[0].Content.Value[0] {
			t.Errorf("a value of %d bytes was copied", sizes[0])
		}
	}
}
