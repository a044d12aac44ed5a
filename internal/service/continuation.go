package service

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object/index"
)

// A continuation's first byte says in which order its query runs.
const ascendingFormat, descendingFormat = 1, 2

// continuation returns the token for a place in q. Its checksum covers q's range
// too: in any other query, the place would silently skip or repeat results.
func continuation(q coordinator.Query, at coordinator.Cursor) string {
	b := append([]byte{ascendingFormat}, at...)
	if q.Order == index.Descending {
		b[0] = descendingFormat
	}
	var covered []byte
	for _, field := range []string{q.Type, q.Bucket, q.Index, q.Low, q.High, q.Prefix} {
		covered = fmt.Appendf(covered, "%x,", field)
	}
	// Safe in a URL as it is, where the "+" of standard base64 would be a space.
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(append(covered, b...))))
}

func parseContinuation(token string, q coordinator.Query) (coordinator.Cursor, error) {
	if b, err := base64.RawURLEncoding.DecodeString(token); err == nil && len(b) > 1+crc32.Size {
		at, other, otherName := b[1:len(b)-crc32.Size], q, "desc"
		other.Order = index.Descending
		if q.Order == index.Descending {
			other.Order, otherName = index.Ascending, "asc"
		}
		switch token {
		case continuation(q, at):
			return at, nil
		case continuation(other, at):
			return nil, badInput("the continuation comes from this query with order=%s; keep to one order for all pages", otherName)
		}
	}
	return nil, badInput("the continuation is damaged, or comes from another query")
}
