package httpapi

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"mime"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

const plainBytes = "application/octet-stream"

// content returns what a put stores. It reads the body last, once the headers have passed.
func (c *call) content() (*object.Content, error) {
	h := c.r.Header
	content := &object.Content{Encoding: strings.Join(h["Content-Encoding"], ", ")}
	given, err := c.single("Content-Type")
	if err != nil {
		return nil, err
	}
	if given == "" {
		return nil, badRequest("the request has no Content-Type header; for plain bytes send %s", plainBytes)
	}
	if content.MediaType, content.Charset, err = parseContentType(given); err != nil {
		return nil, err
	}
	if hasNamedHeaders(h) {
		if content.Meta, err = parseMeta(h); err != nil {
			return nil, err
		}
		if content.Indexes, err = parseIndexes(h, cmp.Or(len(c.key.Name), base62Bytes)); err != nil {
			return nil, err
		}
	}
	if content.Links, err = parseLinks(strings.Join(h["Link"], ",")); err != nil {
		return nil, err
	}
	if content.Value, err = c.body(c.MaxValueBytes); err != nil {
		return nil, err
	}
	for _, sent := range h["Content-Md5"] {
		sum := md5.Sum(content.Value)
		if got := base64.StdEncoding.EncodeToString(sum[:]); got != sent {
			return nil, badRequest("Content-MD5 is %.40q, but the body's MD5 in base64 is %q", sent, got)
		}
	}
	return content, nil
}

// parseContentType returns the parts that Riak keeps. The charset keeps its quotes.
func parseContentType(header string) (mediaType, charset string, err error) {
	if header == plainBytes || header == jsonType || header == "text/plain" {
		return header, "", nil
	}
	mediaType, params, err := mime.ParseMediaType(header)
	charset = params["charset"]
	if err != nil || !strings.Contains(mediaType, "/") || charset != "" && !httpguts.ValidHeaderFieldName(charset) {
		return "", "", refuse(http.StatusUnsupportedMediaType, "Content-Type is %.100q; it must look like text/plain or text/plain; charset=utf-8", header)
	}
	if charset != "" && strings.Contains(header, `"`+charset+`"`) {
		charset = `"` + charset + `"`
	}
	return mediaType, charset, nil
}

func contentType(content *object.Content) string {
	mediaType := cmp.Or(content.MediaType, plainBytes)
	if content.Charset != "" {
		return mediaType + "; charset=" + content.Charset
	}
	return mediaType
}

// setMetadata sets the headers that a value has both alone and as one part of
// many. Each index term gets a line of its own.
func (c *call) setMetadata(h *header, s object.Sibling) {
	h.set("Content-Type", contentType(s.Content))
	h.set("Last-Modified", lastModified(s))
	h.set("Link", c.formatLinks(s.Content.Links))
	if s.Content.Encoding != "" {
		h.set("Content-Encoding", s.Content.Encoding)
	}
	if at := expiresAt(s.Content); !at.IsZero() {
		h.set("X-Kvd-Expires", at.Format(time.RFC3339Nano))
	}
	for _, p := range s.Content.Meta {
		name, value := metaHeader(p)
		h.Add(name, value)
	}
	for _, p := range s.Content.Indexes {
		name, term := indexHeader(p)
		h.Header[name] = append(h.Header[name], term)
	}
}

// expiresAt returns the zero time for a value that never expires.
func expiresAt(content *object.Content) time.Time {
	if content.Expires == 0 {
		return time.Time{}
	}
	return vclock.Time(content.Expires).Wall()
}
