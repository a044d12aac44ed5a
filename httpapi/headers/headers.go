// Package headers says how a value's metadata looks in the headers of a response,
// and how much of it common HTTP clients can read.
package headers

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
)

// Node.js reads 16 KiB of headers, and Python fewer than 100 lines. These limits leave
// room for the context, for the headers that every value has, and for a proxy's.
const (
	MaxBytes = 12 << 10
	MaxLines = 75 // of metadata and indexes
)

// TermSeparator parts the terms on one line. As in Riak, a comma without a space after it is part of a term.
var TermSeparator = regexp.MustCompile(`,\s+`)

// Fits reports whether a header can carry the text as it is.
func Fits(text string) bool {
	return httpguts.ValidHeaderFieldValue(text) && strings.Trim(text, " \t") == text
}

// Meta returns the header for one piece of metadata. What no header can carry
// travels escaped, under kvd's prefix, so that a read never shows it altered.
func Meta(p object.Pair) (name, value string) {
	if Fits(p.Value) {
		return "X-Riak-Meta-" + p.Name, p.Value
	}
	return "X-Kvd-Meta-" + p.Name, url.QueryEscape(p.Value)
}

// Index is Meta for an index term. The name is in lower case, as Riak sends it.
func Index(row object.Pair) (name, term string) {
	if Fits(row.Value) && !TermSeparator.MatchString(row.Value) {
		return "x-riak-index-" + row.Name, row.Value
	}
	return "x-kvd-index-" + row.Name, url.QueryEscape(row.Value)
}

// Check fails if some common client could not read the response that holds the content.
func Check(c *object.Content) error {
	const perLine, perTerm, perLink = len(": \r\n"), len(", "), len(`</buckets//keys/>; riaktag="", `)
	size := len(mediatype.Join(c.MediaType, c.Charset)) + len(c.Encoding)
	for _, p := range c.Meta {
		name, value := Meta(p)
		size += len(name) + len(value) + perLine
	}
	indexes := map[string]bool{}
	for _, row := range c.Indexes {
		name, term := Index(row)
		if size += len(term) + perTerm; !indexes[name] {
			indexes[name] = true
			size += len(name) + perLine - perTerm
		}
	}
	for _, l := range c.Links {
		size += len(url.QueryEscape(l.Bucket)) + len(url.QueryEscape(l.Key)) + len(url.QueryEscape(l.Tag)) + perLink
	}
	const advice = "so that common HTTP clients can read it; keep the rest in the value"
	if size > MaxBytes {
		return fmt.Errorf("the value's type, metadata, index terms and links take %d bytes as headers; the limit is %d, %s", size, MaxBytes, advice)
	}
	if lines := len(c.Meta) + len(indexes); lines > MaxLines {
		return fmt.Errorf("the value's metadata and indexes take %d headers; the limit is %d, %s", lines, MaxLines, advice)
	}
	return nil
}
