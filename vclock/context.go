package vclock

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
)

// A Context is what a read has seen. A write that carries it replaces exactly that.
type Context struct {
	Clock Clock
	// Timestamp is the highest of any write seen; the next write's must be later.
	Timestamp Time
	// Typed says that the read found the value of a data type, which only an agreed write may replace.
	Typed bool
}

// Latest returns the greatest time in the context.
func (c Context) Latest() Time { return max(c.Timestamp, c.Clock.Latest()) }

// A token is: format, timestamp, clock, checksum of the key and all that.
const (
	tokenFormat  = 1
	typedFormat  = 2
	checksumSize = 4
)

var errBadToken = errors.New("the context is damaged, or was read from another key")

// Token encodes the context for a client, in padded base64. It is valid for key only.
func (c Context) Token(key []byte) string {
	size := 1 + 2*timeSize + entrySize*len(c.Clock.entries) + checksumSize
	b := make([]byte, 0, size+base64.StdEncoding.EncodedLen(size)) // the bytes, and then their text
	b = c.Clock.append(binary.BigEndian.AppendUint64(append(b, tokenFormat), uint64(c.Timestamp)))
	if c.Typed {
		b[0] = typedFormat
	}
	b = binary.BigEndian.AppendUint32(b, checksum(key, b))
	return string(base64.StdEncoding.AppendEncode(b[len(b):], b))
}

// ParseToken decodes a token that was made for key.
func ParseToken(token string, key []byte) (Context, error) {
	b, err := base64.StdEncoding.DecodeString(token)
	if err != nil || len(b) < 1+timeSize+checksumSize || b[0] != tokenFormat && b[0] != typedFormat {
		return Context{}, errBadToken
	}
	body, sum := b[:len(b)-checksumSize], b[len(b)-checksumSize:]
	c := Context{Timestamp: Time(binary.BigEndian.Uint64(body[1:])), Typed: b[0] == typedFormat}
	if binary.BigEndian.Uint32(sum) != checksum(key, body) {
		return Context{}, errBadToken
	}
	err = c.Clock.UnmarshalBinary(body[1+timeSize:])
	if err != nil {
		return Context{}, errBadToken
	}
	return c, nil
}

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}
