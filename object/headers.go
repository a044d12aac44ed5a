package object

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Node.js reads 16 KiB of headers, and Python fewer than 100 lines. These limits leave
// room for the context, for the headers that every value has, and for a proxy's.
const (
	MaxHeaderBytes = 12 << 10
	MaxHeaderLines = 75 // of metadata and indexes
)

// TermSeparator separates the terms on one line. As in Riak, a comma without a space after it is part of a term.
var TermSeparator = regexp.MustCompile(`,\s+`)

// fitsHeader reports whether a header can carry the text as it is.
func fitsHeader(text string) bool {
	return httpguts.ValidHeaderFieldValue(text) && strings.Trim(text, " \t") == text
}

// MetaHeader returns the header for one piece of metadata. What no header can carry
// travels escaped, under kvd's prefix, so that a read never shows it altered.
func MetaHeader(p Pair) (name, value string) {
	if fitsHeader(p.Value) {
		return "X-Riak-Meta-" + p.Name, p.Value
	}
	return "X-Kvd-Meta-" + p.Name, url.QueryEscape(p.Value)
}

// IndexHeader is MetaHeader for an index term. The name is in lower case, as Riak sends it.
func IndexHeader(row Pair) (name, term string) {
	if fitsHeader(row.Value) && !TermSeparator.MatchString(row.Value) {
		return "x-riak-index-" + row.Name, row.Value
	}
	return "x-kvd-index-" + row.Name, url.QueryEscape(row.Value)
}

// CheckHeaders fails if some common HTTP client could not read the response that holds
// the content. It applies to every protocol, since any value may be read over HTTP.
func (c *Content) CheckHeaders() error {
	const perLine, perTerm, perLink = len(": \r\n"), len(", "), len(`</buckets//keys/>; riaktag="", `)
	size := len(c.ContentType()) + len(c.Encoding)
	for _, p := range c.Meta {
		name, value := MetaHeader(p)
		size += len(name) + len(value) + perLine
	}
	if c.Exact != nil { // what no header shows counts too, so that the limit bounds all
		size += max(0, len(c.Exact.ContentType)+len(c.Exact.Charset)-len(c.ContentType()))
	}
	for _, p := range c.Exact.Headerless() {
		size += len(p.Name) + len(p.Value) + perLine
	}
	indexes := map[string]bool{}
	for _, row := range c.Indexes {
		name, term := IndexHeader(row)
		size += len(term) + perTerm
		if !indexes[name] {
			indexes[name] = true
			size += len(name) + perLine - perTerm
		}
	}
	for _, l := range c.Links {
		size += len(url.QueryEscape(l.Bucket)) + len(url.QueryEscape(l.Key)) + len(url.QueryEscape(l.Tag)) + perLink
	}
	const advice = "so that common HTTP clients can read it; keep the rest in the value"
	if size > MaxHeaderBytes {
		return fmt.Errorf("the value's type, metadata, index terms and links take %d bytes as headers; the limit is %d, %s", size, MaxHeaderBytes, advice)
	}
	if lines := len(c.Meta) + len(indexes); lines > MaxHeaderLines {
		return fmt.Errorf("the value's metadata and indexes take %d headers; the limit is %d, %s", lines, MaxHeaderLines, advice)
	}
	return nil
}
