package riak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/object"
)

const (
	// By default Riak answers "not found" once two empty fallbacks have, so these parameters ask for more.
	thorough = "?r=quorum&notfound_ok=false&basic_quorum=false"
	usePB    = "; a pb:// source can copy it"
)

// A part is one value as HTTP has it.
type part struct {
	header http.Header
	body   []byte
	// alone says that it is the whole response, in which all terms of an index share a line.
	alone bool
}

func (p *overHTTP) get(ctx context.Context, key client.Key) ([]client.Value, error) {
	// No Accept-Encoding is sent: Riak would compress the value, or refuse one stored in another encoding.
	a, err := p.ask(ctx, path(key.Bucket)+"/keys/"+url.QueryEscape(key.Name)+thorough, "multipart/mixed, */*;q=0.5")
	var parts []part
	switch {
	case hasMalformedHeader(err):
	case err != nil:
		return nil, err
	case a.Status == http.StatusNotFound:
	case a.Status == http.StatusOK:
		parts = []part{{a.Header, a.Body, true}}
	case a.Status == http.StatusMultipleChoices:
		parts, err = splitSiblings(a)
	default:
		err = failure(a)
	}
	if hasMalformedHeader(err) {
		err = errors.New("an index term or its metadata has bytes that a header cannot carry" + usePB)
	}
	if err != nil {
		return nil, unreadable(err)
	}
	var values []client.Value
	for _, part := range parts {
		if part.header.Get("X-Riak-Deleted") != "" {
			continue
		}
		v, err := p.valueOf(ctx, key, part)
		if err != nil {
			return nil, cmp.Or(ctx.Err(), unreadable(err))
		}
		values = append(values, v)
	}
	return values, nil
}

func splitSiblings(a failover.Answer) (parts []part, err error) {
	mediaType, params, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
	if mediaType != "multipart/mixed" {
		return nil, fmt.Errorf("its siblings came as %q, not as multipart/mixed", mediaType)
	}
	for reader := multipart.NewReader(bytes.NewReader(a.Body), params["boundary"]); ; {
		next, err := reader.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives it wrapped
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(next)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{header: http.Header(next.Header), body: body})
	}
}

// valueOf also reads the headers that kvd adds to Riak's, so that a copy from kvd loses nothing.
func (p *overHTTP) valueOf(ctx context.Context, key client.Key, from part) (v client.Value, err error) {
	h := from.header
	v = client.Value{
		Data: from.body, ContentType: h.Get("Content-Type"), Encoding: strings.Join(h["Content-Encoding"], ", "),
		Meta: map[string]string{}, Indexes: map[string][]string{},
	}
	for header, lines := range h {
		lower, joined := strings.ToLower(header), strings.Join(lines, ", ")
		var terms []string
		if name, ok := strings.CutPrefix(lower, metaPrefix); ok {
			err = addMeta(v, name, joined)
		} else if name, ok := strings.CutPrefix(lower, "x-riak-index-"); ok {
			terms, err = p.terms(ctx, key, name, lines, from.alone)
			v.Indexes[name] = append(v.Indexes[name], terms...)
		} else if name, ok := strings.CutPrefix(lower, "x-kvd-meta-"); ok {
			err = addMeta(v, name, unescape(joined))
		} else if name, ok := strings.CutPrefix(lower, "x-kvd-index-"); ok {
			for _, term := range object.TermSeparator.Split(joined, -1) {
				v.Indexes[name] = append(v.Indexes[name], unescape(term))
			}
		} else if lower == "x-kvd-expires" {
			err = v.Expires.UnmarshalText([]byte(joined))
		} else if p.isBareMeta(from, header) {
			err = addMeta(v, lower, joined)
		}
		if err != nil {
			return v, err
		}
	}
	v.Links, err = parseLinks(strings.Join(h["Link"], ", "))
	return v, err
}

// The headers that Riak gives every value, and those that it or a cache may add to a whole response.
var (
	valueHeaders    = []string{"Content-Type", "Content-Encoding", "Link", "Etag", "Last-Modified"}
	responseHeaders = []string{"X-Riak-Vclock", "Server", "Vary", "Content-Length", "Connection", "Keep-Alive", "Accept-Ranges"}
)

// isBareMeta recognises metadata that was written through Protocol Buffers, which Riak sends under its own name.
func (p *overHTTP) isBareMeta(from part, header string) bool {
	switch {
	case p.isKvd.Load() || slices.Contains(valueHeaders, header):
		return false
	case !from.alone:
		return true
	case header == "Date": // the server sends its own only if the value has none
		_, err := http.ParseTime(from.header.Get(header))
		return err != nil
	}
	return !slices.Contains(responseHeaders, header) && (*p.usual.Load())[header] == nil
}

var (
	link       = regexp.MustCompile(`<([^>]*)>\s*;\s*(riaktag|rel)="([^"]*)"`)
	linkTarget = regexp.MustCompile(`^/(?:buckets/([^/]+)/keys|[^/]+/([^/]+))/([^/]+)$`)
)

func parseLinks(line string) (links []client.Link, err error) {
	if rest := strings.Trim(link.ReplaceAllString(line, ""), ", "); rest != "" {
		return nil, fmt.Errorf("its Link header has %.100q, which is no link%s", rest, usePB)
	}
	for _, m := range link.FindAllStringSubmatch(line, -1) {
		if m[2] == "rel" { // to the key's own bucket
			continue
		}
		target := linkTarget.FindStringSubmatch(m[1])
		if target == nil {
			return nil, fmt.Errorf("the link %.100q leads to no key", m[0])
		}
		links = append(links, client.Link{Bucket: unescape(cmp.Or(target[1], target[2])), Key: unescape(target[3]), Tag: unescape(m[3])})
	}
	return links, nil
}

// unescape leaves a name with a malformed escape as it is, like Riak.
func unescape(name string) string {
	if plain, err := url.QueryUnescape(name); err == nil {
		return plain
	}
	return name
}
