package object

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
)

// Base62Bytes is the length of a request ID in base 62.
const Base62Bytes = 22

// Base62 returns the form in which an ID serves as a vtag or a generated key.
func (id RequestID) Base62() string {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	var digits [Base62Bytes]byte
	high, low := binary.BigEndian.Uint64(id[:8]), binary.BigEndian.Uint64(id[8:])
	for i := len(digits) - 1; i >= 0; i-- {
		var digit uint64
		low, digit = bits.Div64(high%62, low, 62)
		high, digits[i] = high/62, alphabet[digit]
	}
	return string(digits[:])
}

// VTag names a sibling by its request, so twins have the same one.
func VTag(s Sibling) string { return s.Stamp.Request.Base62() }

// ETag returns the tag, without quotes, of one value or of a set of siblings.
func ETag(values ...Sibling) string {
	if len(values) == 1 {
		return VTag(values[0])
	}
	sum := sha256.Sum256(VTagList(values))
	return RequestID(sum[:]).Base62()
}

// VTagList returns the text in which Riak lists siblings.
func VTagList(values []Sibling) []byte {
	list := []byte("Siblings:\n")
	for _, s := range values {
		list = append(append(list, VTag(s)...), '\n')
	}
	return list
}
