package httpapi

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// conditions holds a write's conditional headers; one that is empty was not sent.
type conditions struct {
	match, noneMatch, unmodifiedSince string
	// context is the version that X-Riak-If-Not-Modified names.
	context string
}

func (c *call) parseConditions() (conditions, error) {
	match, matchErr := c.condition("If-Match")
	noneMatch, noneMatchErr := c.condition("If-None-Match")
	token, tokenErr := c.condition("X-Riak-If-Not-Modified")
	if err := cmp.Or(matchErr, noneMatchErr, tokenErr); err != nil {
		return conditions{}, err
	}
	parsed := conditions{match: match, noneMatch: noneMatch, unmodifiedSince: c.r.Header.Get("If-Unmodified-Since")}
	if token != "" {
		seen, err := c.parseContext(token)
		if err != nil {
			return parsed, badRequest("X-Riak-If-Not-Modified: %v", err)
		}
		parsed.context = version(*seen)
	}
	return parsed, nil
}

// condition refuses an empty header: an unset variable in a script must not turn a guarded write into a blind one.
func (c *call) condition(name string) (string, error) {
	lines := c.r.Header[name]
	if text := strings.Join(lines, ","); text != "" || lines == nil {
		return text, nil
	}
	return "", badRequest("the header %s is empty", name)
}

// version leaves out the timestamp, in which two reads of one value may differ.
func version(seen vclock.Context) string { return vclock.Context{Clock: seen.Clock}.Token(nil) }

// check judges what a read found, in the order of RFC 9110. seen is the write's context, or nil.
func (c conditions) check(found coordinator.Result, seen *vclock.Context) error {
	const failed = http.StatusPreconditionFailed
	switch values := found.Values; {
	case c.match != "" && !listsTag(c.match, values):
		return refuse(failed, "If-Match does not hold: the key has no value, or another ETag")
	case c.match == "" && modifiedSince(c.unmodifiedSince, found, seen):
		return refuse(failed, "If-Unmodified-Since does not hold: the key changed later, or perhaps more than once in that second; If-Match names one version")
	case listsTag(strings.ReplaceAll(c.noneMatch, `W/"`, `"`), values):
		return refuse(failed, "If-None-Match does not hold: the key has such a value")
	case c.context != "" && (len(values) == 0 || c.context != version(found.Context)):
		return refuse(http.StatusConflict, "X-Riak-If-Not-Modified does not hold: the key has no value, or has changed")
	}
	return nil
}

// listsTag can split at every comma, since kvd's own tags have none.
func listsTag(list string, values []object.Sibling) bool {
	if len(values) == 0 {
		return false
	}
	current := etag(values...)
	for tag := range strings.SplitSeq(list, ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || tag == current {
			return true
		}
	}
	return false
}

// modifiedSince ignores a date that it cannot read, as HTTP requires. If a second saw several
// writes, its date does not say whether the client has seen the last, but its context does.
func modifiedSince(date string, found coordinator.Result, seen *vclock.Context) bool {
	since, err := http.ParseTime(date)
	if err != nil || len(found.Values) == 0 {
		return false
	}
	if seen != nil && version(*seen) == version(found.Context) {
		return found.Values[len(found.Values)-1].Stamp.Time.Wall().Truncate(time.Second).After(since)
	}
	return since.Before(found.UnchangedSince.Wall())
}
