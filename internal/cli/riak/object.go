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
	"strings"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/object"
)

// ErrUnreadable marks a failure that concerns one key, not the server.
var ErrUnreadable = errors.New("it cannot be read")

// Get returns a key's values, without tombstones: none if it is not found.
func (s *Server) Get(ctx context.Context, key client.Key) ([]client.Value, error) {
	if key.Name == "" {
		return nil, fmt.Errorf("%w: no path names an empty key", ErrUnreadable)
	}
	// By default Riak answers "not found" once two empty fallbacks have, so the parameters ask for more.
	// No Accept-Encoding is sent: Riak would compress the value, or refuse one stored in another encoding.
	a, err := s.get(ctx, failover.Request{
		Path:   path(key.Bucket) + "/keys/" + url.QueryEscape(key.Name) + "?r=quorum&notfound_ok=false&basic_quorum=false",
		Header: accept("multipart/mixed, */*;q=0.5"),
	})
	var values []client.Value
	switch {
	case err != nil:
		return nil, err
	case a.Status == http.StatusNotFound:
	case a.Status == http.StatusOK:
		values, err = appendValue(nil, a.Header, a.Body)
	case a.Status == http.StatusMultipleChoices:
		values, err = readSiblings(a)
	default:
		err = failure(a)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return values, nil
}

func readSiblings(a failover.Answer) (values []client.Value, err error) {
	mediaType, params, _ := mime.ParseMediaType(a.Header.Get("Content-Type"))
	if mediaType != "multipart/mixed" {
		return nil, fmt.Errorf("its siblings came as %q, not as multipart/mixed", mediaType)
	}
	for parts := multipart.NewReader(bytes.NewReader(a.Body), params["boundary"]); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a body that is cut short gives it wrapped
			return values, nil
		} else if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(part)
		if err != nil {
			return nil, err
		}
		values, err = appendValue(values, http.Header(part.Header), data)
		if err != nil {
			return nil, err
		}
	}
}

var (
	link       = regexp.MustCompile(`<([^>]*)>\s*;\s*(riaktag|rel)="([^"]*)"`)
	linkTarget = regexp.MustCompile(`^/(?:buckets/([^/]+)/keys|[^/]+/([^/]+))/([^/]+)$`)
)

// appendValue also reads the headers that kvd adds to Riak's, so that a copy from kvd loses nothing.
func appendValue(values []client.Value, h http.Header, data []byte) ([]client.Value, error) {
	if h.Get("X-Riak-Deleted") != "" {
		return values, nil
	}
	v := client.Value{
		Data: data, ContentType: h.Get("Content-Type"), Encoding: strings.Join(h["Content-Encoding"], ", "),
		Meta: map[string]string{}, Indexes: map[string][]string{},
	}
	for header, lines := range h {
		header, joined := strings.ToLower(header), strings.Join(lines, ", ")
		if name, ok := strings.CutPrefix(header, "x-riak-meta-"); ok {
			v.Meta[name] = joined
		} else if name, ok := strings.CutPrefix(header, "x-riak-index-"); ok {
			v.Indexes[name] = append(v.Indexes[name], object.TermSeparator.Split(joined, -1)...)
		} else if name, ok := strings.CutPrefix(header, "x-kvd-meta-"); ok {
			v.Meta[name] = unescape(joined)
		} else if name, ok := strings.CutPrefix(header, "x-kvd-index-"); ok {
			for _, term := range object.TermSeparator.Split(joined, -1) {
				v.Indexes[name] = append(v.Indexes[name], unescape(term))
			}
		} else if header == "x-kvd-expires" {
			if err := v.Expires.UnmarshalText([]byte(joined)); err != nil {
				return nil, err
			}
		}
	}
	for _, m := range link.FindAllStringSubmatch(strings.Join(h["Link"], ", "), -1) {
		if m[2] == "rel" { // to the key's own bucket
			continue
		}
		target := linkTarget.FindStringSubmatch(m[1])
		if target == nil {
			return nil, fmt.Errorf("the link %.100q leads to no key", m[0])
		}
		v.Links = append(v.Links, client.Link{Bucket: unescape(cmp.Or(target[1], target[2])), Key: unescape(target[3]), Tag: unescape(m[3])})
	}
	return append(values, v), nil
}

// unescape leaves a name with a malformed escape as it is, like Riak.
func unescape(name string) string {
	if plain, err := url.QueryUnescape(name); err == nil {
		return plain
	}
	return name
}
