package httpapi

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/kvd/kvd/object"
)

// A batch can store metadata and terms that no header can carry. Those travel
// escaped, under kvd's prefix, so that a read never shows them altered.
const (
	riakPrefix    = "X-Riak-"
	escapedPrefix = "X-Kvd-"
)

// namedHeaders returns the values in the headers of one kind, each with
// the rest of its header's name. split cuts a line into values.
func namedHeaders(h http.Header, kind string, split func(string) []string) (pairs []object.Pair, err error) {
	for _, prefix := range [...]string{riakPrefix + kind, escapedPrefix + kind} {
		for header, lines := range h {
			name, ok := strings.CutPrefix(header, prefix)
			if !ok {
				continue
			}
			if name == "" {
				return nil, badRequest("the header %s needs a name after its prefix", header)
			}
			for _, line := range lines {
				for _, value := range split(line) {
					if strings.HasPrefix(prefix, escapedPrefix) {
						value, err = url.QueryUnescape(value)
					}
					if err != nil {
						return nil, badRequest("the header %.100s is malformed: %v", header, err)
					}
					pairs = append(pairs, object.Pair{Name: name, Value: value})
				}
			}
		}
	}
	return pairs, nil
}

// hasNamedHeaders reports whether namedHeaders could find anything, of any kind.
func hasNamedHeaders(h http.Header) bool {
	for name := range h {
		if name != "X-Riak-Vclock" && (strings.HasPrefix(name, riakPrefix) || strings.HasPrefix(name, escapedPrefix)) {
			return true
		}
	}
	return false
}
