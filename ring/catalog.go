package ring

import (
	"cmp"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/google/btree"
)

// Limits on the properties and tokens of a cluster.
const (
	// MaxScopes bounds the buckets and types that have properties of their own, or have been dropped.
	MaxScopes = 100_000

	maxPropsBytes = 64 << 20
	maxTokenBytes = 16 << 20
	// maxEntryBytes lets any one entry travel in a small message.
	maxEntryBytes = 1 << 20
	// overheadBytes is charged for each scope and each property, so that empty ones count.
	overheadBytes = 16

	treeDegree = 8
)

// A Key names a token by its hash or, if that is empty, the properties of a scope.
type Key struct {
	Token string `msgpack:"token,omitempty"`
	Scope `msgpack:",inline"`
}

// compare puts all scopes before all tokens, and each type before its buckets.
func (k Key) compare(other Key) int {
	if k.Token != other.Token {
		return strings.Compare(k.Token, other.Token)
	}
	if k.Type != other.Type {
		return strings.Compare(k.Type, other.Type)
	}
	return strings.Compare(k.Bucket, other.Bucket)
}

// An Entry is the properties, the last drop and the feed's marks of one scope, or one token. With none, it stands for a deleted key.
type Entry struct {
	Key         `msgpack:",inline"`
	Props       map[string]string `msgpack:"props"`
	Description string            `msgpack:"description,omitempty"`
	Dropped     Generation        `msgpack:"dropped,omitempty"`
	DropID      DropID            `msgpack:"drop_id,omitempty"`
	Feed        FeedMarks         `msgpack:"feed,omitempty"`
}

func (e Entry) exists() bool {
	if e.Token != "" {
		return e.Description != ""
	}
	return e.Props != nil || e.Dropped != 0 || e.Feed != FeedMarks{}
}

// size is what the entry counts against the limits.
func (e Entry) size() int {
	if e.Token != "" {
		return len(e.Token) + len(e.Description)
	}
	size := overheadBytes + len(e.Type) + len(e.Bucket)
	for name, value := range e.Props {
		size += overheadBytes + len(name) + len(value)
	}
	return size
}

func (e Entry) checksum() uint64 {
	sum := checksumOf(e.Token, e.Type, e.Bucket, e.Description)
	for name, value := range e.Props {
		sum += checksumOf(e.Type, e.Bucket, name, value, "property")
	}
	if e.Dropped != 0 {
		sum += checksumOf(e.Type, e.Bucket, strconv.FormatUint(uint64(e.Dropped), 10), strconv.FormatBool(e.Props != nil), "dropped") + uint64(e.DropID)
	}
	if e.Feed != (FeedMarks{}) {
		sum += checksumOf(e.Type, e.Bucket, strconv.FormatUint(uint64(e.Feed.Since), 10), strconv.FormatInt(e.Feed.Forgotten, 10), strconv.FormatBool(e.Props != nil), "feed")
	}
	return sum
}

// checksumOf hashes a list of strings. Checksums are stored, so this must never change.
func checksumOf(fields ...string) uint64 {
	var digest xxhash.Digest
	digest.Reset()
	for _, field := range fields {
		_, _ = digest.WriteString(strconv.Itoa(len(field)) + ":") // a hash never fails
		_, _ = digest.WriteString(field)
	}
	return digest.Sum64()
}

// A catalog holds a state's entries in copy-on-write trees. The catalogs of two epochs
// share every node but those on the paths to the entries in which they differ.
type catalog struct {
	entries *btree.BTreeG[Entry]
	// names indexes the tokens. It is another tree whenever a token has changed.
	names *btree.BTreeG[tokenName]

	scopes, propsBytes, tokenBytes int
	// checksum is the sum of the entries' checksums, so that a change can adjust it.
	checksum uint64
	// lastDrop is the highest Dropped of any entry. None is ever lowered.
	lastDrop Generation
}

func newCatalog() catalog {
	return catalog{
		entries: btree.NewG(treeDegree, func(a, b Entry) bool { return a.compare(b.Key) < 0 }),
		names: btree.NewG(treeDegree, func(a, b tokenName) bool {
			return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.hash, b.hash)) < 0
		}),
	}
}

// fork returns a copy of a tree that nobody writes to any more. Clone changes its
// receiver, which other goroutines may be forking too, so it gets a copy of that.
func fork[T any](tree *btree.BTreeG[T]) *btree.BTreeG[T] {
	receiver := *tree
	return receiver.Clone()
}

// get returns the entry of a key, which does not exist if the catalog lacks it.
func (c catalog) get(key Key) Entry {
	e, _ := c.entries.Get(Entry{Key: key})
	e.Key = key
	return e
}

// from yields the entries in order, starting at a key.
func (c catalog) from(start Key) iter.Seq[Entry] {
	return func(yield func(Entry) bool) { c.entries.AscendGreaterOrEqual(Entry{Key: start}, yield) }
}

// with returns the catalog after the changes, of which a later one wins.
func (c catalog) with(changes ...Entry) catalog {
	shared := c.names
	c.entries = fork(c.entries)
	for _, e := range changes {
		if e.Token != "" && c.names == shared {
			c.names = fork(shared)
		}
		if old := c.get(e.Key); old.exists() {
			c.remove(old)
		}
		if e.exists() {
			c.add(e)
		}
	}
	return c
}

func (c *catalog) add(e Entry) {
	c.entries.ReplaceOrInsert(e)
	c.checksum += e.checksum()
	if e.Token == "" {
		c.scopes++
		c.lastDrop = max(c.lastDrop, e.Dropped)
		c.propsBytes += e.size()
		return
	}
	c.names.ReplaceOrInsert(nameOf(e))
	c.tokenBytes += e.size()
}

func (c *catalog) remove(e Entry) {
	c.entries.Delete(e)
	c.checksum -= e.checksum()
	if e.Token == "" {
		c.scopes--
		c.propsBytes -= e.size()
		return
	}
	c.names.Delete(nameOf(e))
	c.tokenBytes -= e.size()
}

func (c catalog) checkLimits() error {
	const advice = "reset some, or share them through a bucket type"
	switch {
	case c.scopes > MaxScopes:
		return fmt.Errorf("%d buckets and types would have properties or have been dropped, and the limit is %d; %s", c.scopes, MaxScopes, advice)
	case c.propsBytes > maxPropsBytes:
		return fmt.Errorf("the properties of all buckets would take %d bytes, and the limit is %d; %s", c.propsBytes, maxPropsBytes, advice)
	case c.tokenBytes > maxTokenBytes:
		return fmt.Errorf("all tokens would take %d bytes, and the limit is %d; revoke some", c.tokenBytes, maxTokenBytes)
	}
	return nil
}

// withEntry returns the next epoch, which differs from s in one entry, or in a few that must change together.
func (s *State) withEntry(changes ...Entry) (*State, error) {
	size := 0
	for _, e := range changes {
		size += e.size()
	}
	if size > maxEntryBytes {
		return nil, fmt.Errorf("that would take %d bytes, and the limit is %d", size, maxEntryBytes)
	}
	next := s.successor()
	next.catalog, next.history = s.catalog.with(changes...), s.history.with(next.epoch, changes...)
	if err := next.catalog.checkLimits(); err != nil {
		return nil, err
	}
	return next, nil
}
