package httpapi

import (
	"errors"
	"net/http"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/kvd/kvd/coordinator"
)

// A format writes the answer to a query as it is found.
type format interface {
	// add takes one or more entries.
	add(entries []coordinator.Entry) error
	// end completes the answer. The continuation may be empty.
	end(continuation string) error
	// report tells of a failure, if the format can, once the status has been sent.
	report(cause string)
	started() bool
}

// answer runs q to the end of its page or range, holding one step at a time.
func (c *call) answer(q query, f format) error {
	if !c.queries.TryAcquire(1) {
		return overloaded("queries")
	}
	defer c.queries.Release(1)
	next, err := c.run(q, f.add)
	if err == nil {
		err = f.end(next)
	}
	switch {
	case err == nil || errors.Is(err, errOnlyHead):
	case !f.started():
		return err
	default:
		f.report(c.failure(err).cause)
		// A client that overlooks the report still cannot take the part for the
		// whole: net/http now fails to write the last chunk, and hangs up.
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Unix(1, 0))
	}
	return nil
}

// run returns a continuation if it fills the page.
func (c *call) run(q query, add func([]coordinator.Entry) error) (next string, err error) {
	for left := q.pageSize; ; {
		if q.filter == nil {
			q.Limit = left
		}
		page, err := c.Store.Query(c.r.Context(), q.Query)
		if err != nil {
			return "", err
		}
		entries := slices.DeleteFunc(page.Entries, q.excludes)
		if q.pageSize > 0 {
			entries = entries[:min(left, len(entries))]
			if left -= len(entries); left == 0 {
				next = continuation(q.Query, entries[len(entries)-1].Next)
			}
		}
		if err := q.check(entries); err != nil {
			return "", err
		}
		if len(entries) > 0 {
			if err := add(entries); err != nil {
				return "", err
			}
		}
		if q.From = page.Next; next != "" || page.Next == nil {
			return next, nil
		}
	}
}

func (q query) excludes(e coordinator.Entry) bool {
	switch {
	case q.filter == nil:
		return false
	case q.Index == "":
		return !q.filter(e.Name)
	default:
		return !q.filter(e.Term)
	}
}

// termsField is the field whose entries have their terms.
const termsField = "results"

// A shape says how entries look in JSON.
type shape struct {
	// field is "buckets", "keys" or termsField.
	field string
	// binary says that the client reads an api.Listing, not just what Riak sends.
	binary bool
}

// check fails if the shape has no way to write some entry exactly.
func (s shape) check(entries []coordinator.Entry) error {
	if s.binary {
		return nil
	}
	const cause = "the %s %.100q is not UTF-8, so no JSON string can hold it; add the parameter binary=true"
	for _, e := range entries {
		if !utf8.ValidString(e.Name) {
			return refuse(http.StatusNotAcceptable, cause, "name", e.Name)
		}
		if s.field == termsField && !utf8.ValidString(e.Term) {
			return refuse(http.StatusNotAcceptable, cause, "term", e.Term)
		}
	}
	return nil
}

func (s shape) appendStart(b []byte) []byte { return append(b, `"`+s.field+`":[`...) }

func (s shape) appendEntries(b []byte, entries []coordinator.Entry) []byte {
	for i, e := range entries {
		if i > 0 {
			b = append(b, ',')
		}
		switch {
		case s.field != termsField:
			b = appendName(b, e.Name)
		case s.binary:
			b = append(appendName(append(b, `{"term":`...), e.Term), `,"key":`...)
			b = append(appendName(b, e.Name), '}')
		default:
			b = append(appendName(append(b, '{'), e.Term), ':')
			b = append(appendName(b, e.Name), '}')
		}
	}
	return b
}

// appendEnd closes the list and its object.
func appendEnd(b []byte, continuation string) []byte {
	if b = append(b, ']'); continuation != "" {
		b = appendName(append(b, `,"continuation":`...), continuation)
	}
	return append(b, '}')
}

// object returns a whole JSON object.
func (s shape) object(entries []coordinator.Entry, continuation string) []byte {
	return appendEnd(s.appendEntries(s.appendStart([]byte("{")), entries), continuation)
}
