package riak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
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
	// kvd says that the server escapes what a header cannot carry, which leaves nothing in doubt.
	kvd bool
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
		parts = []part{{a.Header, a.Body, true, isKvd(a.Header)}}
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
		if !part.alone && len(part.body) == 0 && part.header.Get("X-Riak-Deleted") == "true" {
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

// isKvd recognises a response with values from any release of kvd. Riak sends neither header.
func isKvd(h http.Header) bool {
	return h["X-Request-Id"] != nil && slices.Contains(h["Content-Security-Policy"], "sandbox")
}

// spacedMeta finds a part's metadata with a space at either end of its value, which parsing would drop.
var spacedMeta = regexp.MustCompile(`(?im)^x-riak-meta-[^:\r\n]*: (?:[ \t][^\r\n]*|[^\r\n]*[ \t])\r$`)

func splitSiblings(a failover.Answer) (parts []part, err error) {
	mediaType, params, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
	if mediaType != "multipart/mixed" {
		return nil, fmt.Errorf("its siblings came as %q, not as multipart/mixed", mediaType)
	}
	if spaced := spacedMeta.Find(a.Body); spaced != nil && !isKvd(a.Header) {
		return nil, fmt.Errorf("its metadata %.100q has spaces that a header cannot carry%s", spaced, usePB)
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
		parts = append(parts, part{header: http.Header(next.Header), body: body, kvd: isKvd(a.Header)})
	}
}

// valueOf also reads the headers that kvd adds to Riak's, so that a copy from kvd loses nothing.
func (p *overHTTP) valueOf(ctx context.Context, key client.Key, from part) (v client.Value, err error) {
	h := from.header
	if err := p.checkExact(from); err != nil {
		return v, err
	}
	v = client.Value{
		Data: from.body, ContentType: strings.Join(h["Content-Type"], ", "), Encoding: strings.Join(h["Content-Encoding"], ", "),
		Meta: map[string]string{}, Indexes: map[string][]string{},
	}
	for header, lines := range h {
		lower, joined := strings.ToLower(header), strings.Join(lines, ", ")
		var terms []string
		if name, ok := strings.CutPrefix(lower, "x-riak-meta-"); ok {
			v.Meta[name] = joined
		} else if name, ok := strings.CutPrefix(lower, "x-riak-index-"); ok {
			terms, err = p.terms(ctx, key, name, lines, from)
			v.Indexes[name] = append(v.Indexes[name], terms...)
		} else if name, ok := strings.CutPrefix(lower, "x-kvd-meta-"); ok {
			v.Meta[name] = unescape(joined)
		} else if name, ok := strings.CutPrefix(lower, "x-kvd-index-"); ok {
			for _, term := range object.TermSeparator.Split(joined, -1) {
				v.Indexes[name] = append(v.Indexes[name], unescape(term))
			}
		} else if lower == "x-kvd-expires" {
			err = v.Expires.UnmarshalText([]byte(joined))
		}
		if err != nil {
			return v, err
		}
	}
	v.Links, err = parseLinks(strings.Join(h["Link"], ", "))
	return v, err
}

// checkExact fails if the headers may not show the value as it was written.
func (p *overHTTP) checkExact(from part) error {
	if from.kvd && from.header["X-Kvd-Normalized"] != nil {
		return errors.New("its type or metadata was written over Protocol Buffers, in a form that headers do not show" + usePB)
	}
	if from.kvd {
		return nil
	}
	p.readRiak.Store(true)
	for _, name := range slices.Sorted(maps.Keys(from.header)) {
		if lines := from.header[name]; p.usual.Load().mayBeMeta(name, lines, from.alone) {
			return fmt.Errorf("its header %.100q seems to hold metadata that was written over Protocol Buffers, which HTTP may have altered%s",
				name+": "+strings.Join(lines, ", "), usePB)
		}
	}
	return nil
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
