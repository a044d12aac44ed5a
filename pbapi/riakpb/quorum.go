package riakpb

import (
	"math"
	"strconv"
)

// The numbers that stand for words in a quorum's field.
const (
	QuorumOne uint32 = math.MaxUint32 - 1 - iota
	QuorumMajority
	QuorumAll
	QuorumDefault
)

// FormatQuorum returns a quorum as the HTTP API spells it: one, quorum, all, default or a count.
func FormatQuorum(quorum uint32) string {
	switch quorum {
	case QuorumOne:
		return "one"
	case QuorumMajority:
		return "quorum"
	case QuorumAll:
		return "all"
	case QuorumDefault:
		return "default"
	}
	return strconv.FormatUint(uint64(quorum), 10)
}

// ParseQuorum reverses FormatQuorum.
func ParseQuorum(text string) (uint32, error) {
	for quorum := QuorumDefault; quorum <= QuorumOne; quorum++ {
		if text == FormatQuorum(quorum) {
			return quorum, nil
		}
	}
	count, err := strconv.ParseUint(text, 10, 32)
	return uint32(count), err
}
