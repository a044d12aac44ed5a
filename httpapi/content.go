package httpapi

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
)

// parseContent returns what a put's headers say of its value.
func (c *call) parseContent() (content object.Content, err error) {
	h := c.r.Header
	content.Encoding = strings.Join(h["Content-Encoding"], ", ")
	content.MediaType, err = c.singleHeader("Content-Type")
	if err != nil {
		return content, err
	}
	if content.MediaType == "" {
		return content, badRequest("the request has no Content-Type header; for plain bytes send %s", mediatype.Default)
	}
	var metaErr, indexErr, linkErr error
	if hasNamedHeaders(h) {
		content.Meta, metaErr = namedHeaders(h, "Meta-", func(line string) []string { return []string{line} })
		content.Indexes, indexErr = namedHeaders(h, "Index-", func(line string) []string { return object.TermSeparator.Split(line, -1) })
	}
	content.Links, linkErr = parseLinks(strings.Join(h["Link"], ","))
	return content, cmp.Or(metaErr, indexErr, linkErr)
}

// readValue returns the body of a put.
func (c *call) readValue() ([]byte, error) {
	value, err := c.body(c.Service.MaxValueBytes())
	if err != nil {
		return nil, err
	}
	for _, sent := range c.r.Header["Content-Md5"] {
		sum := md5.Sum(value)
		if got := base64.StdEncoding.EncodeToString(sum[:]); got != sent {
			return nil, badRequest("Content-MD5 is %.40q, but the body's MD5 in base64 is %q", sent, got)
		}
	}
	return value, nil
}

// setMetadata sets the headers that a value has both alone and as one part of
// many. Each index term gets a line of its own.
func (c *call) setMetadata(h http.Header, s object.Sibling) {
	h["Content-Type"] = []string{s.Content.ContentType()}
	h["Last-Modified"] = []string{lastModified(s)}
	h["Link"] = joinLines(c.formatLinks(s.Content.Links))
	if s.Content.Encoding != "" {
		h.Set("Content-Encoding", s.Content.Encoding)
	}
	if at := s.Content.Expires.Time(); !at.IsZero() {
		h.Set("X-Kvd-Expires", at.Format(time.RFC3339Nano))
	}
	if s.Content.Exact != nil {
		h.Set("X-Kvd-Normalized", "true")
	}
	for _, p := range s.Content.Meta {
		name, value := object.MetaHeader(p)
		h.Add(name, value)
	}
	for _, p := range s.Content.Indexes {
		name, term := object.IndexHeader(p)
		h[name] = append(h[name], term)
	}
}

// joinIndexTerms puts the terms of each index together.
func joinIndexTerms(h http.Header) {
	for name, terms := range h {
		if strings.HasPrefix(name, "x-riak-index-") || strings.HasPrefix(name, "x-kvd-index-") {
			h[name] = joinLines(terms)
		}
	}
}
