package httpapi

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"mime"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/kvd/kvd/object"
)

// The prefixes of header names, as net/http spells them.
const (
	metaPrefix  = "X-Riak-Meta-"
	indexPrefix = "X-Riak-Index-"
)

// content returns what a put stores. It reads the body last, once the headers have passed.
func (c *call) content() (*object.Content, error) {
	h := c.r.Header
	content := &object.Content{Encoding: strings.Join(h["Content-Encoding"], ", ")}
	var err error
	if content.MediaType, content.Charset, err = c.mediaType(); err != nil {
		return nil, err
	}
	if content.Meta, err = parseMeta(h); err != nil {
		return nil, err
	}
	if content.Indexes, err = parseIndexes(h, cmp.Or(len(c.key.Name), base62Bytes)); err != nil {
		return nil, err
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

// mediaType returns the parts of Content-Type that Riak keeps. The charset keeps its quotes.
func (c *call) mediaType() (mediaType, charset string, err error) {
	header, err := c.single("Content-Type")
	if err != nil {
		return "", "", err
	}
	if header == "" {
		return "", "", badRequest("the request has no Content-Type header; for plain bytes send application/octet-stream")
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
	mediaType := cmp.Or(content.MediaType, "application/octet-stream")
	if content.Charset != "" {
		return mediaType + "; charset=" + content.Charset
	}
	return mediaType
}

// parseMeta returns the user's metadata in order of name, which is in lower case and has no prefix.
func parseMeta(h http.Header) ([]object.Pair, error) {
	var meta []object.Pair
	for header, values := range h {
		name, ok := strings.CutPrefix(header, metaPrefix)
		if !ok {
			continue
		}
		if name == "" {
			return nil, badRequest("the header %s needs a name after its prefix", header)
		}
		meta = append(meta, object.Pair{Name: strings.ToLower(name), Value: strings.Join(values, ", ")})
	}
	slices.SortFunc(meta, func(a, b object.Pair) int { return cmp.Compare(a.Name, b.Name) })
	return meta, nil
}

// setMetadata sets the headers that a value has both alone and as one part of
// many. Each index term gets a line of its own.
func (c *call) setMetadata(h http.Header, s object.Sibling) {
	h.Set("Content-Type", contentType(s.Content))
	h.Set("Last-Modified", lastModified(s))
	h.Set("Link", c.formatLinks(s.Content.Links))
	if s.Content.Encoding != "" {
		h.Set("Content-Encoding", s.Content.Encoding)
	}
	for _, p := range s.Content.Meta {
		h.Add(metaPrefix+p.Name, p.Value)
	}
	for _, p := range s.Content.Indexes {
		name := indexHeader(p)
		h[name] = append(h[name], p.Value)
	}
}
