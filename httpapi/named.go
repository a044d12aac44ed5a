package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/object"
)

// A batch can store metadata and terms that no header can carry. Those travel
// escaped, under kvd's prefix, so that a read never shows them altered.
const (
	riakPrefix    = "X-Riak-"
	escapedPrefix = "X-Kvd-"
)

// namedHeaders returns the values in the headers of one kind, by the rest of
// their names in lower case. split cuts a line into values.
func namedHeaders(h http.Header, kind string, split func(string) []string) (map[string][]string, error) {
	named := make(map[string][]string)
	for _, prefix := range [...]string{riakPrefix + kind, escapedPrefix + kind} {
		for header, lines := range h {
			name, ok := strings.CutPrefix(header, prefix)
			if !ok {
				continue
			}
			name, err := normalName(name)
			if err != nil {
				return nil, badRequest("the header %s needs a name after its prefix", header)
			}
			for _, line := range lines {
				for _, value := range split(line) {
					if strings.HasPrefix(prefix, escapedPrefix) {
						if value, err = url.QueryUnescape(value); err != nil {
							return nil, badRequest("the header %.100s is malformed: %v", header, err)
						}
					}
					named[name] = append(named[name], value)
				}
			}
		}
	}
	return named, nil
}

// normalName returns the stored form of the name of an index or of metadata.
func normalName(name string) (string, error) {
	if !httpguts.ValidHeaderFieldName(name) {
		return "", badRequest("%.100q cannot name an index or metadata; use what can name an HTTP header, such as ASCII letters, digits, - and _", name)
	}
	return strings.ToLower(name), nil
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

func parseMeta(h http.Header) ([]object.Pair, error) {
	named, err := namedHeaders(h, "Meta-", func(line string) []string { return []string{line} })
	return metaPairs(named), err
}

// metaPairs returns the user's metadata in order of name, with repeats joined.
func metaPairs(named map[string][]string) (meta []object.Pair) {
	for name, values := range named {
		meta = append(meta, object.Pair{Name: name, Value: strings.Join(values, ", ")})
	}
	slices.SortFunc(meta, func(a, b object.Pair) int { return cmp.Compare(a.Name, b.Name) })
	return meta
}
