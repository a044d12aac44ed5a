package gossip

import (
	"math"

	"github.com/kvd/kvd/internal/base/codec"
)

// The little of memberlist's packet format that closing at once requires. The
// format is frozen for the sake of rolling upgrades, and tests pin this use.
const (
	pingType     = 0
	ackType      = 2
	deadType     = 5
	compoundType = 7
	checksumType = 12

	checksumSize = 4
)

type sequenced struct{ SeqNo uint32 }

// pingIn returns the sequence number of the ping in an outgoing packet. A ping
// is always the first part of a compound packet.
func pingIn(packet []byte) (seq uint32, ok bool) {
	if len(packet) > checksumSize && packet[0] == checksumType {
		packet = packet[1+checksumSize:]
	}
	if len(packet) >= 4 && packet[0] == compoundType {
		// A count of parts, a two-byte length for each, and then the parts.
		start, size := 2+2*int(packet[1]), int(packet[2])<<8|int(packet[3])
		if start+size > len(packet) {
			return 0, false
		}
		packet = packet[start : start+size]
	}
	if len(packet) == 0 || packet[0] != pingType {
		return 0, false
	}
	var ping sequenced
	err := codec.Decode(packet[1:], &ping)
	if err != nil {
		return 0, false
	}
	return ping.SeqNo, true
}

func ack(seq uint32) []byte { return codec.Append([]byte{ackType}, sequenced{seq}) }

// farewell is the packet that memberlist's Leave would spread, over most of a
// second. A run's name is never used again, so no incarnation need outrank it.
func farewell(run name) []byte {
	return codec.Append([]byte{deadType}, struct {
		Incarnation uint32
		Node, From  string
	}{math.MaxUint32, run.String(), run.String()})
}
