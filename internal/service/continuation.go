package service

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/kvd/kvd/coordinator"
)

const continuationFormat = 1

// continuation returns the token for a place in q. Its checksum covers q's range
// too: in any other query, the place would silently skip or repeat results.
func continuation(q coordinator.Query, at coordinator.Cursor) string {
	b := append([]byte{continuationFormat}, at...)
	var covered []byte
	for _, field := range []string{q.Type, q.Bucket, q.Index, q.Low, q.High, q.Prefix} {
		covered = fmt.Appendf(covered, "%x,", field)
	}
	// Safe in a URL as it is, where the "+" of standard base64 would be a space.
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(append(covered, b...))))
}

func parseContinuation(token string, q coordinator.Query) (coordinator.Cursor, error) {
	if b, err := base64.RawURLEncoding.DecodeString(token); err == nil && len(b) > 1+crc32.Size {
		if at := b[1 : len(b)-crc32.Size]; continuation(q, at) == token {
			return at, nil
		}
	}
	return nil, badInput("the continuation is damaged, or comes from another query")
}
