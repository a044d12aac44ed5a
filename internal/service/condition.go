package service

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// AnyTag is the tag that matches whatever value a key has.
const AnyTag = "*"

// A Condition says what must hold of a key for a write to go ahead. Every part that
// is set must hold. It is judged on a read before the write, and is not atomic with it.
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
	version string // of NotModified
}

func parseCondition(c Condition, key object.Key) (condition, error) {
	if c.NotModified == "" {
		return condition{Condition: c}, nil
	}
	seen, err := parseContext(c.NotModified, key)
	if err != nil {
		return condition{}, badInput("X-Riak-If-Not-Modified: %v", err)
	}
	return condition{c, version(*seen)}, nil
}

// version leaves out the timestamp, in which two reads of one value may differ.
func version(seen vclock.Context) string { return vclock.Context{Clock: seen.Clock}.Token(nil) }

func (c Condition) isSet() bool {
	return len(c.Match)+len(c.NoneMatch) > 0 || c.UnmodifiedSince != nil || c.NotModified != ""
}

// canonical spells the condition as HTTP clients usually do, so that most
// requests have the same ID as in format version 1.
func (c condition) canonical() conditionText {
	text := conditionText{Spelling{Match: spellTags(c.Match), NoneMatch: spellTags(c.NoneMatch)}, c.version}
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

// check judges what a read found, in the order of RFC 9110. seen is the write's context, or nil.
func (c condition) check(found coordinator.Result, seen *vclock.Context) error {
	switch values := found.Values; {
	case len(c.Match) > 0 && !listsTag(c.Match, values):
		return refuse(ConditionFailed, "If-Match does not hold: the key has no value, or another ETag")
	case len(c.Match) == 0 && c.UnmodifiedSince != nil && modifiedSince(*c.UnmodifiedSince, found, seen):
		return refuse(ConditionFailed, "If-Unmodified-Since does not hold: the key changed later, or perhaps more than once in that second; If-Match names one version")
	case listsTag(c.NoneMatch, values):
		return refuse(ConditionFailed, "If-None-Match does not hold: the key has such a value")
	case c.version != "" && (len(values) == 0 || c.version != version(found.Context)):
		return refuse(Modified, "X-Riak-If-Not-Modified does not hold: the key has no value, or has changed")
	}
	return nil
}

func listsTag(tags []string, values []object.Sibling) bool {
	return len(values) > 0 && (slices.Contains(tags, AnyTag) || slices.Contains(tags, ETag(values...)))
}

// modifiedSince reports whether the client may have missed a change. A date has whole seconds,
// so if a key was written at 10:00:00.2 and 10:00:00.7, the date 10:00:00 does not say which
// of the two the client saw. A context that equals the key's own does say so.
func modifiedSince(since time.Time, found coordinator.Result, seen *vclock.Context) bool {
	if len(found.Values) == 0 {
		return false
	}
	if seen != nil && version(*seen) == version(found.Context) {
		return found.Values[len(found.Values)-1].Stamp.Time.Wall().Truncate(time.Second).After(since)
	}
	return since.Before(found.UnchangedSince.Wall())
}
