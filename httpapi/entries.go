package httpapi

import (
	"errors"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/kvd/kvd/internal/service"
)

// A format writes the answer to a query as it is found.
type format interface {
	// add takes one or more entries.
	add(entries []service.Entry) error
	// end completes the answer. The continuation may be empty.
	end(continuation string) error
	// report tells of a failure, if the format can, once the status has been sent.
	report(cause string)
	started() bool
}

// A search is a call of the service that passes its entries to emit.
type search func(emit func([]service.Entry) error) (continuation string, err error)

// answer writes each of the search's entries as it is found.
func (c *call) answer(run search, s shape, f format) error {
	next, err := run(func(entries []service.Entry) error {
		if err := s.check(entries); err != nil {
			return err
		}
		return f.add(entries)
	})
	if err == nil {
		err = f.end(next)
	}
	switch {
	case err == nil || errors.Is(err, errOnlyHead):
	case !f.started():
		return err
	default:
		failed := failureOf(err)
		c.logFailure(c.caller.ID, failed.status, failed.cause)
		f.report(failed.cause)
		// A client that overlooks the report still cannot take the part for the
		// whole: net/http now fails to write the last chunk, and hangs up.
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Unix(1, 0))
	}
	return nil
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
func (s shape) check(entries []service.Entry) error {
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

func (s shape) appendEntries(b []byte, entries []service.Entry) []byte {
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
	b = append(b, ']')
	if continuation != "" {
		b = appendName(append(b, `,"continuation":`...), continuation)
	}
	return append(b, '}')
}

// object returns a whole JSON object.
func (s shape) object(entries []service.Entry, continuation string) []byte {
	return appendEnd(s.appendEntries(s.appendStart([]byte("{")), entries), continuation)
}
