package index

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/kvd/kvd/object"
)

// A Mark lets owners compare a row without their objects. If a majority has the
// row under one mark, the merge of their objects has it too. Having the row is
// not enough: each may owe it to a sibling that the other has seen die.
type Mark uint64

const (
	// Sole marks the rows of an object whose only sibling is last-write-wins. The
	// merge of such objects is one of them, and an overwrite need not touch the row.
	Sole Mark = 0
	// Unsure is the mark of a row that is corrupt, or in the middle of a change. It agrees with nothing.
	Unsure Mark = 1
)

// Facts are what is stored in a row.
type Facts struct {
	Mark Mark
	// Expires is when the last value with the term does.
	Expires object.Expiry
}

// Plain reports whether the object's only row is the usual one: its listing, with no facts.
func Plain(o object.Object) bool {
	if len(o.Siblings) != 1 {
		return false
	}
	s := o.Siblings[0]
	return s.LastWriteWins && s.Content != nil && s.Content.Expires == 0 && len(s.Content.Indexes) == 0
}

// Of returns an object's rows, by term.
func Of(o object.Object) map[object.Pair]Facts {
	rows := map[object.Pair]Facts{}
	for _, s := range o.Values() {
		mark := Sole
		if len(o.Siblings) > 1 || !s.LastWriteWins {
			mark = Mark(xxhash.Sum64(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(s.Dot.Actor)), uint64(s.Dot.Time))))
		}
		for _, term := range append([]object.Pair{{}}, s.Content.Indexes...) {
			facts, shared := rows[term]
			if !shared || facts.Expires.Before(s.Content.Expires) {
				facts.Expires = s.Content.Expires
			}
			facts.Mark += mark
			rows[term] = facts
		}
	}
	return rows
}

const factsSize = 16

// Bytes returns the stored form, which is empty for most rows.
func (f Facts) Bytes() []byte {
	if f == (Facts{}) {
		return nil
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(f.Mark)), uint64(f.Expires))
}

// ParseFacts reverses Bytes.
func ParseFacts(b []byte) (Facts, error) {
	switch len(b) {
	case 0:
		return Facts{}, nil
	case factsSize:
		return Facts{Mark(binary.BigEndian.Uint64(b)), object.Expiry(binary.BigEndian.Uint64(b[8:]))}, nil
	}
	return Facts{}, errors.New("malformed index facts")
}
