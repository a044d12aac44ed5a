package service

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// AnyTag is the tag that matches whatever value a key has.
const AnyTag = object.AnyTag

// A Condition says what must hold of a key for a write to go ahead. Every part that
// is set must hold. It is atomic with the write.
type Condition struct {
	// Match holds if the key has a value whose ETag is listed, and NoneMatch if it has none.
	Match, NoneMatch []string
	// UnmodifiedSince holds unless the key changed after that second. Match overrules it.
	UnmodifiedSince *time.Time
	// NotModified is a context. It holds if the key has a value, and is just as that read found it.
	NotModified string
	// Spelling is set only by the HTTP API.
	Spelling Spelling
}

// A Spelling is the text of a write's conditional headers. Receipts of format version 1
// have IDs that were hashed from this text, so it is needed to find them.
type Spelling struct{ Match, NoneMatch, UnmodifiedSince string }

// conditionText is a condition in the form in which it is hashed into a request's ID.
type conditionText struct {
	Spelling
	version string
}

// A condition is a Condition whose context has been checked.
type condition struct {
	Condition
	// judged is the form in which the owners judge it; nil if no part is set.
	judged *object.Condition
}

func parseCondition(c Condition, key object.Key) (condition, error) {
	if !c.isSet() {
		return condition{Condition: c}, nil
	}
	judged := &object.Condition{Match: c.Match, NoneMatch: c.NoneMatch}
	if c.UnmodifiedSince != nil {
		judged.UnmodifiedSince = new(c.UnmodifiedSince.Unix())
	}
	seen, err := parseContext(c.NotModified, key)
	if err != nil {
		return condition{}, badInput("X-Riak-If-Not-Modified: %v", err)
	}
	if seen != nil {
		// The timestamp is left out, as two reads of one value may differ in it.
		judged.Version = &seen.Clock
	}
	return condition{c, judged}, nil
}

func (c Condition) isSet() bool {
	return len(c.Match)+len(c.NoneMatch) > 0 || c.UnmodifiedSince != nil || c.NotModified != ""
}

// canonical spells the condition as HTTP clients usually do, so that most
// requests have the same ID as in format version 1.
func (c condition) canonical() conditionText {
	text := conditionText{Spelling: Spelling{Match: spellTags(c.Match), NoneMatch: spellTags(c.NoneMatch)}}
	if c.NotModified != "" {
		text.version = vclock.Context{Clock: *c.judged.Version}.Token(nil)
	}
	if c.UnmodifiedSince != nil {
		text.UnmodifiedSince = c.UnmodifiedSince.UTC().Format("Mon, 02 Jan 2006 15:04:05 GMT")
	}
	return text
}

// spellTags gives lists that mean the same one spelling: b, a, b becomes `"a", "b"`.
func spellTags(tags []string) string {
	if slices.Contains(tags, AnyTag) {
		return AnyTag
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(tags)))
	for i, tag := range sorted {
		sorted[i] = strconv.Quote(tag)
	}
	return strings.Join(sorted, ", ")
}
