package audit

import (
	"encoding/hex"
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A table is a map whose entries begin as zero, and are changed in place.
type table[K comparable, V any] map[K]*V

func (t table[K, V]) at(key K) *V {
	v := t[key]
	if v == nil {
		v = new(V)
		t[key] = v
	}
	return v
}

// A watermark is a time that only rises, and remembers when it did.
type watermark []rise

type rise struct {
	seq int
	to  vclock.Time
}

func (w *watermark) raise(seq int, to vclock.Time) {
	if to > w.before(seq+1) {
		*w = append(*w, rise{seq, to})
	}
}

// before returns the time as it was just before an event.
func (w *watermark) before(seq int) vclock.Time {
	for _, r := range slices.Backward(*w) {
		if r.seq < seq {
			return r.to
		}
	}
	return 0
}

// A keyedDot names a write. Agreed writes to different keys may have the same dot.
type keyedDot struct {
	key object.Key
	dot vclock.Dot
}

// A keyedTime names a ballot, or a floor.
type keyedTime struct {
	key  object.Key
	time vclock.Time
}

type keyedRequest struct {
	key     object.Key
	request object.RequestID
}

type keyedReceipt struct {
	keyedRequest
	dot vclock.Dot
}

// parseID returns the ID that a client was told, or zero if it was told none.
func parseID(text string) (id object.RequestID) {
	if decoded, err := hex.DecodeString(text); err == nil {
		copy(id[:], decoded)
	}
	return id
}
