package index

import (
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/kvd/kvd/object"
)

// The integers of 64 bits take up every position after their index's usual terminator.
// So an index with wider ones is three runs of rows, told apart by how its name ends.
const (
	// below is followed by what above is, with every bit inverted.
	below = "\x00\x00"
	// within is followed by eight bytes, with the sign bit inverted.
	within = terminator
	// above is followed by the number of digits in two bytes, and then the digits.
	above = "\x00\x02"
)

const signBit = 1 << 63

// appendInteger ends the name of an _int index, and adds a term, which must be an integer.
func appendInteger(b []byte, term string) []byte {
	if n, err := strconv.ParseInt(term, 10, 64); err == nil {
		return binary.BigEndian.AppendUint64(append(b, within...), uint64(n)^signBit)
	}
	term, _ = object.NormalInteger(term)
	digits, negative := strings.CutPrefix(term, "-")
	magnitude := string(binary.BigEndian.AppendUint16(nil, uint16(len(digits)))) + digits
	if negative {
		return append(b, below+inverted(magnitude)...)
	}
	return append(b, above+magnitude...)
}

// cutInteger reverses appendInteger.
func cutInteger(s string) (term, rest string, ok bool) {
	if s, ok := strings.CutPrefix(s, within); ok && len(s) >= 8 {
		return strconv.FormatInt(int64(binary.BigEndian.Uint64([]byte(s[:8]))^signBit), 10), s[8:], true
	}
	if s, ok := strings.CutPrefix(s, below); ok {
		digits, rest, ok := cutMagnitude(inverted(s))
		return "-" + digits, inverted(rest), ok
	}
	if s, ok := strings.CutPrefix(s, above); ok {
		return cutMagnitude(s)
	}
	return "", "", false
}

func cutMagnitude(s string) (digits, rest string, ok bool) {
	if len(s) < 2 {
		return "", "", false
	}
	end := 2 + int(binary.BigEndian.Uint16([]byte(s[:2])))
	if len(s) < end {
		return "", "", false
	}
	return s[2:end], s[end:], true
}

func inverted(s string) string {
	b := []byte(s)
	for i := range b {
		b[i] = ^b[i]
	}
	return string(b)
}
