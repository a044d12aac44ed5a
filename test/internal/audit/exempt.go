package audit

import (
	"strings"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

// DroppedPrefix starts the names of the buckets that a run may drop. Most rules take a key to have one
// life, so only those in drops.go are shown those buckets.
const DroppedPrefix = "dropped-"

func exempt(key object.Key) bool { return strings.HasPrefix(key.Bucket, DroppedPrefix) }

// exemptRow reports whether a storage key is that of an exempt key's object, receipt or hint.
func exemptRow(row []byte) bool {
	var key object.Key
	switch row[0] {
	case dataPrefix:
		key, _ = object.SplitKey(row[nameOffset:])
	case hintPrefix:
		key, _ = object.SplitKey(row[1:])
	}
	return exempt(key)
}

// keyOf returns the key that a request is about, or the zero one.
func keyOf(request wire.Message) object.Key {
	switch m := request.(type) {
	case *wire.Read:
		return m.Key
	case *wire.Store:
		return m.Key
	case *wire.Forward:
		return m.Write.Key
	case *wire.Propose:
		return m.Write.Key
	case *wire.PrepareKey:
		return m.Key
	case *wire.AcceptKey:
		return m.Key
	}
	return object.Key{}
}
