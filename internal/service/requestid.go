package service

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"strconv"

	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
)

// NewID returns a random request ID. It draws on the runtime's ChaCha8,
// which the system seeds and which, unlike crypto/rand, makes no system call.
func NewID() (id object.RequestID) {
	binary.BigEndian.PutUint64(id[:8], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], rand.Uint64())
	return id
}

// keyedID returns the ID of a write that has an idempotency key. It covers
// all that decides the write's effect, and nothing that a retry may fairly
// change, such as quorums, nor the bucket's properties, which may change between
// tries. The name of a key yet to be generated is empty.
//
// Receipts store these IDs, so every version must compute the same ones. Each
// field has its length before it, each list its count, and a later version may
// only append a tagged part, to requests that use the new feature. That is why,
// of the media type's parameters, only the charset counts. Nor does spelling, so
// of the exact form only what the normal one lacks does.
func (p *Pending) keyedID(c conditionText) object.RequestID {
	w := &p.write
	b := make([]byte, 0, 512)
	count := func(n int) { b = binary.BigEndian.AppendUint64(b, uint64(n)) }
	text := func(fields ...string) {
		for _, field := range fields {
			count(len(field))
			b = append(b, field...)
		}
	}
	token := ""
	if w.Context != nil {
		token = w.Context.Token(nil)
	}
	text(p.idempotencyKey, w.Key.Type, w.Key.Bucket, w.Key.Name, token)
	if content := w.Content; content == nil {
		text("delete")
	} else {
		value := sha256.Sum256(content.Value)
		text("put", string(value[:]), mediatype.Bare(content.MediaType), content.Charset, content.Encoding)
		for _, pairs := range [][]object.Pair{content.Meta, content.Indexes} {
			count(len(pairs))
			for _, p := range pairs {
				text(p.Name, p.Value)
			}
		}
		count(len(content.Links))
		for _, l := range content.Links {
			text(l.Bucket, l.Key, l.Tag)
		}
		if content.Expires != 0 {
			text("expires", strconv.FormatInt(int64(content.Expires), 10))
		}
		for _, p := range content.Exact.Headerless() {
			text("headerless", p.Name, p.Value)
		}
	}
	if p.ttl == Never {
		text("ttl", "never")
	} else if p.ttl != 0 {
		text("ttl", strconv.FormatInt(int64(p.ttl), 10))
	}
	if c != (conditionText{}) {
		text("if", c.Match, c.NoneMatch, c.UnmodifiedSince, c.version)
	}
	sum := sha256.Sum256(b)
	return object.RequestID(sum[:])
}
