// Package wire defines the messages that nodes send each other, and their frames.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// A Message is a pointer to one of the types in kinds.
type Message interface{ class() Class }

// A Class says how a message travels and what is checked before it is handled.
type Class uint8

// The classes.
const (
	// Data serves a client's request.
	Data Class = iota
	// Background moves data between replicas, on connections of its own.
	Background
	// Control runs the cluster. It is never crowded out by data.
	Control
	// Basic is how a node catches up or checks its clock, so it is handled
	// whatever the epoch and time of either side.
	Basic
)

// ClassOf returns m's class.
func ClassOf(m Message) Class { return m.class() }

// kinds numbers the messages. The numbers are the protocol: only append.
var kinds = []Message{
	(*Refusal)(nil), (*OK)(nil),
	(*Read)(nil), (*Found)(nil), (*Store)(nil), (*Stored)(nil), (*Forward)(nil), (*Answer)(nil),
	(*Compare)(nil), (*Roots)(nil), (*GetLeaves)(nil), (*Leaves)(nil), (*Pull)(nil), (*Rows)(nil),
	(*Ping)(nil), (*GetState)(nil), (*State)(nil), (*Prepare)(nil), (*Accept)(nil), (*Vote)(nil),
	(*GetTime)(nil), (*Time)(nil), (*GetProgress)(nil), (*Progress)(nil), (*Sweep)(nil), (*Swept)(nil),
	(*GetSizes)(nil), (*Sizes)(nil), (*Inspect)(nil), (*Scan)(nil), (*Scanned)(nil),
	(*GetEpoch)(nil), (*Epoch)(nil),
	(*Advance)(nil), (*GetVote)(nil), (*Waiting)(nil),
	(*Propose)(nil), (*Decision)(nil), (*PrepareKey)(nil), (*KeyPromise)(nil), (*AcceptKey)(nil),
	(*GetChanges)(nil), (*StopWaiting)(nil), (*Changes)(nil),
	(*GetHoldings)(nil), (*Holdings)(nil), (*GetCounts)(nil), (*Counts)(nil), (*GetTop)(nil), (*Top)(nil),
	(*GetReport)(nil), (*Report)(nil), (*CheckPlaces)(nil),
}

// An Address is where the reply to a request belongs. A relayed request keeps
// it, which is how the last hop answers the origin directly.
type Address struct {
	Node    ring.NodeID
	Mailbox uint64
	Tag     uint32
}

// A Header precedes every message.
type Header struct {
	Reply   bool
	ReplyTo Address
	// The sender's epoch, hybrid time, and the mark of the latest sweep's fence.
	Epoch  ring.Epoch
	Time   vclock.Time
	Fenced vclock.Time
	// Heartbeat is how far the sender's disk has come.
	Heartbeat witness.Heartbeat
	// Lagging says that the sender runs on an old copy of its disk, and has yet to catch up.
	Lagging bool
}

// A frame is the kind, the header's fields in order, and the message in msgpack.
// The two flags share a byte.
const headerSize = 1 + 1 + 8 + 8 + 4 + 8 + 8 + 8 + 8 + 8

const (
	replyFlag = 1 << iota
	laggingFlag
)

// maxCopied is the size up to which a frame is cheaper in one piece.
const maxCopied = 64 << 10

// Encode returns the frame for m.
func Encode(h Header, m Message) []byte {
	return codec.Append(appendHeader(make([]byte, 0, sizeHint(m)), h, m), m)
}

// EncodeParts returns the frame for m as first and then all of rest. A large message's values
// are not copied into it, so sending one record to several nodes takes no more memory.
// A frame that is in one piece is put in room, if it fits.
func EncodeParts(h Header, m Message, room []byte) (first []byte, rest [][]byte) {
	size := sizeHint(m)
	if coded, ok := m.(codec.Coded); ok && size > maxCopied {
		return codec.AppendParts(appendHeader(make([]byte, 0, 1<<10), h, m), coded)
	}
	return codec.Append(appendHeader(slices.Grow(room[:0], size), h, m), m), nil
}

// appendHeader takes a b that is empty.
func appendHeader(b []byte, h Header, m Message) []byte {
	b = append(b, 0, 0)
	for reflect.TypeOf(kinds[b[0]]) != reflect.TypeOf(m) {
		b[0]++
	}
	if h.Reply {
		b[1] |= replyFlag
	}
	if h.Lagging {
		b[1] |= laggingFlag
	}
	b = binary.BigEndian.AppendUint64(b, uint64(h.ReplyTo.Node))
	b = binary.BigEndian.AppendUint64(b, h.ReplyTo.Mailbox)
	b = binary.BigEndian.AppendUint32(b, h.ReplyTo.Tag)
	b = binary.BigEndian.AppendUint64(b, uint64(h.Epoch))
	b = binary.BigEndian.AppendUint64(b, uint64(h.Time))
	b = binary.BigEndian.AppendUint64(b, uint64(h.Fenced))
	b = binary.BigEndian.AppendUint64(b, h.Heartbeat.Count)
	return binary.BigEndian.AppendUint64(b, h.Heartbeat.Run)
}

// sizeHint is seldom less than m's frame, so that values are copied only once.
func sizeHint(m Message) int {
	size := 0
	switch m := m.(type) {
	case *Store:
		size = 256 + Row{m.Key, m.Copy}.Size()
	case *Found:
		size = 256 + m.Copy.Object.Size() + m.Copy.Slot.Size()
	case *Forward:
		size = 256 + len(m.Write.Key.Name) + m.Write.Sibling.Content.Size()
	case *Propose:
		size = 256 + len(m.Write.Key.Name) + m.Write.Sibling.Content.Size()
	case *KeyPromise:
		size = 256 + m.Copy.Object.Size() + m.Copy.Slot.Size()
	case *AcceptKey:
		size = 384 + len(m.Key.Name) + m.Slot.Size()
	case *Changes:
		size = 128 + 48*len(m.Rows)
	case *Rows:
		for _, r := range m.Rows {
			size += 128 + r.Size()
		}
	}
	return max(size, 128)
}

// DecodeHeader parses the start of a frame.
func DecodeHeader(b []byte) (Header, error) {
	if len(b) < headerSize || int(b[0]) >= len(kinds) {
		return Header{}, errors.New("malformed frame header")
	}
	return Header{
		Reply: b[1]&replyFlag != 0, Lagging: b[1]&laggingFlag != 0,
		ReplyTo: Address{
			Node:    ring.NodeID(binary.BigEndian.Uint64(b[2:])),
			Mailbox: binary.BigEndian.Uint64(b[10:]),
			Tag:     binary.BigEndian.Uint32(b[18:]),
		},
		Epoch:     ring.Epoch(binary.BigEndian.Uint64(b[22:])),
		Time:      vclock.Time(binary.BigEndian.Uint64(b[30:])),
		Fenced:    vclock.Time(binary.BigEndian.Uint64(b[38:])),
		Heartbeat: witness.Heartbeat{Count: binary.BigEndian.Uint64(b[46:]), Run: binary.BigEndian.Uint64(b[54:])},
	}, nil
}

// Decode parses a frame, which the message may keep, and checks what handlers rely on.
func Decode(b []byte) (Header, Message, error) {
	h, err := DecodeHeader(b)
	if err != nil {
		return h, nil, err
	}
	m := reflect.New(reflect.TypeOf(kinds[b[0]]).Elem()).Interface().(Message)
	err = codec.Decode(b[headerSize:], m)
	if checked, ok := m.(interface{ validate() error }); ok && err == nil {
		err = checked.validate()
	}
	if err != nil {
		return Header{}, nil, fmt.Errorf("malformed %T: %w", m, err)
	}
	return h, m, nil
}
