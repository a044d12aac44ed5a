package object

import (
	"encoding/binary"
	"slices"
)

// SameSiblings reports whether o and p hold the same live writes, whatever else they have seen.
func (o Object) SameSiblings(p Object) bool {
	return slices.EqualFunc(o.Siblings, p.Siblings, func(a, b Sibling) bool { return a.Dot == b.Dot })
}

func (o Object) appendDots(b []byte) []byte {
	for _, s := range o.Siblings {
		b = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(s.Dot.Actor)), uint64(s.Dot.Time))
	}
	return b
}
