package datatype

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// magic starts a snapshot, and tells it from Riak's own bytes of the same media type.
const magic = "kvd type 1\n"

// A snapshot is the stored form of a State.
//
// A portable one means the same under any key, in any cluster. It has no time, and no dots:
// each path has one tag, whose dot is that of the sibling which holds the snapshot.
type snapshot struct {
	kind    Kind
	total   total
	sketch  sketch
	entries []entry
	pending []removal
	updated vclock.Time
	created vclock.Time

	// portable makes decoding stop at what only the other kind may have.
	portable bool
}

type entry struct {
	path path
	tags []tag
}

func (s *snapshot) content(expires object.Expiry) *object.Content {
	return &object.Content{Part: object.Snapshot, MediaType: s.kind.MediaType(), Value: codec.Append([]byte(magic), s), Expires: expires}
}

// restore takes a client's content in a sibling without a dot.
func (s *State) restore(from object.Sibling) error {
	stored := snapshot{portable: from.Dot == vclock.Dot{}}
	if err := codec.Decode(bytes.TrimPrefix(from.Content.Value, []byte(magic)), &stored); err != nil {
		return err
	}
	s.kind, s.total, s.sketch, s.pending = stored.kind, stored.total, stored.sketch, stored.pending
	s.updated, s.expires = cmp.Or(stored.updated, from.Stamp.Time), from.Content.Expires
	s.created = cmp.Or(stored.created, s.updated)
	for _, e := range stored.entries {
		for i := range e.tags {
			e.tags[i].dot, e.tags[i].folded = cmp.Or(e.tags[i].dot, from.Dot), true
		}
		s.tags[e.path] = e.tags
	}
	return s.sketch.validate(s.kind == HLL)
}

// Fold returns the snapshot that is to replace a key's updates and its snapshot; nil if it has no update.
func Fold(o object.Object) (*object.Content, error) {
	if updates, _ := backlog(o); updates == 0 {
		return nil, nil
	}
	s, err := Of(o)
	if err != nil {
		return nil, err
	}
	folded := snapshot{kind: s.kind, total: s.total, sketch: s.sketch, pending: s.pending, updated: s.updated, created: s.created}
	floor, _ := o.Clock.Parts()
	for _, p := range s.paths() {
		tags := []tag{{}} // nothing is removed from a GSet, so it needs no dots
		if s.kind != GSet {
			tags = compact(s.tags[p], floor)
		}
		folded.entries = append(folded.entries, entry{p, tags})
	}
	return folded.content(s.expires), nil
}

func (s *State) portable() *object.Content {
	bare := snapshot{kind: s.kind, total: s.total, sketch: s.sketch}
	for _, p := range s.paths() {
		bare.entries = append(bare.entries, entry{p, []tag{{total: totalOf(s.tags[p]), register: registerOf(s.tags[p])}}})
	}
	return bare.content(s.expires)
}

// Collapse returns an object as an ordinary read shows it: with one sibling, in portable form, in place of its
// snapshot and its updates. That sibling's tag is a hash of the value. The result is for showing, and not for merging.
func Collapse(o object.Object) (object.Object, error) {
	if !o.Typed() {
		return o, nil
	}
	s, err := Of(o)
	if err != nil {
		return o, err
	}
	whole := object.Sibling{Content: s.portable()}
	if updates, _ := backlog(o); updates == 0 && slices.ContainsFunc(o.Siblings, func(s object.Sibling) bool {
		return s.Typed() && bytes.Equal(s.Content.Value, whole.Content.Value)
	}) {
		return o, nil // it is as a client has put it
	}
	sum := sha256.Sum256(whole.Content.Value)
	whole.Stamp = object.Stamp{Time: s.updated, Request: object.RequestID(sum[:])}
	o = o.Without(object.Sibling.Typed)
	o.Siblings = append(o.Siblings, whole)
	return o, nil
}

// IsPortable reports whether a client's content claims to be a value in portable form.
func IsPortable(c *object.Content) bool {
	for kind := Counter; bytes.HasPrefix(c.Value, []byte(magic)) && kind.StandsAlone(); kind++ {
		if c.MediaType == kind.MediaType() {
			return true
		}
	}
	return false
}

// ParsePortable checks a content for which IsPortable holds, and returns the snapshot that stores it.
// It may be over the limits, as any value may after concurrent updates.
func ParsePortable(c *object.Content) (*object.Content, error) {
	s := &State{tags: map[path][]tag{}}
	err := s.restore(object.Sibling{Content: c})
	if err == nil && c.MediaType != s.kind.MediaType() {
		err = errors.New("it has another media type")
	}
	if err != nil {
		return nil, fmt.Errorf("the value is not as a get of a data type returned it: %w", err)
	}
	return s.portable(), nil
}
