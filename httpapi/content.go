package httpapi

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/kvd/kvd/httpapi/headers"
	"github.com/kvd/kvd/internal/base/mediatype"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/vclock"
)

// content returns what a put stores. It reads the body last, once the headers have passed.
func (c *call) content() (*object.Content, error) {
	h := c.r.Header
	content := &object.Content{Encoding: strings.Join(h["Content-Encoding"], ", ")}
	given, err := c.single("Content-Type")
	if err != nil {
		return nil, err
	}
	if given == "" {
		return nil, badRequest("the request has no Content-Type header; for plain bytes send %s", mediatype.Default)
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
	if err := headers.Check(content); err != nil {
		return nil, badRequest("%v", err)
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

func parseContentType(header string) (mediaType, charset string, err error) {
	if mediaType, charset, err = mediatype.Split(header); err != nil {
		return "", "", refuse(http.StatusUnsupportedMediaType, "%v", err)
	}
	return mediaType, charset, nil
}

func contentType(content *object.Content) string {
	return mediatype.Join(content.MediaType, content.Charset)
}

// setMetadata sets the headers that a value has both alone and as one part of
// many. Each index term gets a line of its own.
func (c *call) setMetadata(h *header, s object.Sibling) {
	h.set("Content-Type", contentType(s.Content))
	h.set("Last-Modified", lastModified(s))
	h.Header["Link"] = joinLines(c.formatLinks(s.Content.Links))
	if s.Content.Encoding != "" {
		h.set("Content-Encoding", s.Content.Encoding)
	}
	if at := expiresAt(s.Content); !at.IsZero() {
		h.set("X-Kvd-Expires", at.Format(time.RFC3339Nano))
	}
	for _, p := range s.Content.Meta {
		name, value := headers.Meta(p)
		h.Add(name, value)
	}
	for _, p := range s.Content.Indexes {
		name, term := headers.Index(p)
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
