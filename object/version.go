package object

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// SameSiblings reports whether o and p hold the same live writes, whatever else they have seen.
func (o Object) SameSiblings(p Object) bool {
	return slices.EqualFunc(o.Siblings, p.Siblings, func(a, b Sibling) bool { return a.Dot == b.Dot })
}

// Version is never 0. But for a chance of one in 2^64, two objects have the same one
// only if they have the SameSiblings. It is stored, so it must never change.
func (o Object) Version() uint64 { return max(1, xxhash.Sum64(o.appendDots(make([]byte, 0, 64)))) }

func (o Object) appendDots(b []byte) []byte {
	for _, s := range o.Siblings {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(s.Dot.Actor)), uint64(s.Dot.Time))
	}
	return b
}
