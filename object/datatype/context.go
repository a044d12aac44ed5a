package datatype

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// A Context is what a read of a set or a map has seen. A removal that carries it drops exactly that.
type Context struct {
	Clock vclock.Clock
	// requests holds, in order, those that the read saw unfolded and that may have a twin. A fold may
	// yet keep the twin's dot, which the clock lacks, in place of the one that the read saw.
	requests []requestTag
}

// A requestTag stands for a request ID. It is 0 for a request that cannot have a twin.
type requestTag uint64

func tagOf(s object.Sibling) requestTag {
	if !s.Repeatable {
		return 0
	}
	id := s.Stamp.Request
	return requestTag(binary.BigEndian.Uint64(id[:8]) ^ binary.BigEndian.Uint64(id[8:]))
}

func (c Context) covers(t tag) bool {
	_, listed := slices.BinarySearch(c.requests, t.request)
	return listed || c.Clock.Covers(t.dot)
}

var errBadToken = errors.New("the context is damaged, or was not read from this key's set or map")

// Token encodes the context for a client, in padded base64. It is valid for key only.
// It has the requests, with their number before them, and then the clock's own token, whose checksum covers them too.
func (c Context) Token(key object.Key) string {
	b := binary.BigEndian.AppendUint32(nil, uint32(len(c.requests)))
	for _, r := range c.requests {
		b = binary.BigEndian.AppendUint64(b, uint64(r))
	}
	b, _ = base64.StdEncoding.AppendDecode(b, []byte(vclock.Context{Clock: c.Clock}.Token(append(key.Bytes(), b...))))
	return base64.StdEncoding.EncodeToString(b)
}

// ParseToken decodes a token that was made for key.
func ParseToken(token string, key object.Key) (c Context, err error) {
	b, err := base64.StdEncoding.DecodeString(token)
	if err != nil || len(b) < 4 || int64(binary.BigEndian.Uint32(b)) > int64(len(b)-4)/8 {
		return c, errBadToken
	}
	end := 4 + 8*int(binary.BigEndian.Uint32(b))
	seen, err := vclock.ParseToken(base64.StdEncoding.EncodeToString(b[end:]), append(key.Bytes(), b[:end]...))
	for r := range slices.Chunk(b[4:end], 8) {
		c.requests = append(c.requests, requestTag(binary.BigEndian.Uint64(r)))
	}
	if err != nil || !slices.IsSorted(c.requests) || slices.Contains(c.requests, 0) {
		return Context{}, errBadToken
	}
	c.Clock = seen.Clock
	return c, nil
}
