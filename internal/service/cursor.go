package service

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
)

// Readers store cursors, so a later format must go on reading this one.
const cursorFormat = 1

// storedBookmark is the part of a cursor between its format and its checksum.
type storedBookmark struct {
	coordinator.Bookmark
	// prefixSize is the length of the prefix to which the feed was narrowed.
	prefixSize int
}

// Code implements codec.Coded.
func (b *storedBookmark) Code(c *codec.Coder) {
	c.Struct(15, func() {
		codec.Int(c, &b.Cluster)
		codec.Int(c, &b.Epoch)
		codec.Int(c, &b.Complete)
		c.Bool(&b.Whole)
		codec.Int(c, &b.AsOf)
		codec.Int(c, &b.Skipped)
		c.Bool(&b.Newest)
		codec.Int(c, &b.prefixSize)
		codePlaces(c, &b.Places)
		codec.List(c, &b.Rewound, codec.Int)
		codec.Int(c, &b.Spare)
		codec.List(c, &b.Awaited, codec.Int)
		codec.Int(c, &b.Goal.Mark)
		codec.Int(c, &b.Goal.Layout)
		codePlaces(c, &b.Goal.Ends)
	})
}

func codePlaces(c *codec.Coder, places *map[ring.NodeID]wire.Place) {
	members, known := slices.Sorted(maps.Keys(*places)), *places
	*places = make(map[ring.NodeID]wire.Place, len(members))
	codec.List(c, &members, func(c *codec.Coder, member *ring.NodeID) {
		place := known[*member]
		c.Struct(4, func() {
			codec.Int(c, member)
			codec.Int(c, &place.Run)
			codec.Int(c, &place.Seq)
			codec.Int(c, &place.Epoch)
		})
		(*places)[*member] = place
	})
}

// cursorChecksum covers the bucket and the prefix too: outside those, the places would silently skip changes.
func cursorChecksum(b []byte, bucket ring.Scope, prefix string) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(object.Key{Type: bucket.Type, Bucket: bucket.Bucket, Name: prefix}.Bytes()), crc32.IEEETable, b)
}

func cursor(at coordinator.Bookmark, bucket ring.Scope, prefix string) string {
	stored := storedBookmark{Bookmark: at, prefixSize: len(prefix)}
	b := codec.Append([]byte{cursorFormat}, &stored)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(b, cursorChecksum(b, bucket, prefix)))
}

// parseCursor takes a prefix that begins with the cursor's own.
func parseCursor(text string, bucket ring.Scope, prefix string) (coordinator.Bookmark, error) {
	var stored storedBookmark
	b, err := base64.RawURLEncoding.DecodeString(text)
	end := len(b) - crc32.Size
	if err != nil || end < 1 || b[0] != cursorFormat || codec.Decode(b[1:end], &stored) != nil || stored.Epoch == 0 ||
		stored.prefixSize < 0 || stored.prefixSize > len(prefix) ||
		binary.BigEndian.Uint32(b[end:]) != cursorChecksum(b[:end], bucket, prefix[:stored.prefixSize]) {
		return coordinator.Bookmark{}, badInput("the cursor is damaged, or comes from another bucket or prefix")
	}
	return stored.Bookmark, nil
}
