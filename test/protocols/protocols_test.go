package protocols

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
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

// An answer is what became of an operation, in terms that every protocol has.
type answer struct {
	client.Object
	written client.Written
	// status is 0 for success. The outcome is one of the client's sentinels, or nil.
	status  int
	outcome error
	cause   string
}

// A protocol is one way in to a node.
type protocol struct {
	name string
	do   func(context.Context, client.Op, client.Options) answer
}

func newProtocols(t *testing.T, cluster *kvdtest.Cluster, node int) []protocol {
	return []protocol{
		{"http", overHTTP(t, cluster.URL(node))},
		{"batch", through(connect(t, cluster.URL(node)))},
		{"embedded", through(cluster.Client(node))},
		{overPB, throughPB(cluster.PBAddr(node), overHTTP(t, cluster.URL(node)))},
	}
}

// connect returns a client that retries only once, so that a test sees a failure soon.
func connect(t *testing.T, url string) *client.Client {
	c, err := client.New(client.Config{URLs: []string{url}, RetryFor: time.Millisecond})
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func through(c *client.Client) func(context.Context, client.Op, client.Options) answer {
	return func(ctx context.Context, op client.Op, options client.Options) answer {
		result := c.With(options).Batch(ctx, []client.Op{op})[0]
		a := answerOf(result.Err)
		a.Object, a.written = result.Object, result.Written
		return a
	}
}

func answerOf(err error) (a answer) {
	if err == nil {
		return a
	}
	a.status, a.cause = -1, err.Error()
	if e, ok := errors.AsType[*client.Error](err); ok && e.Status != 0 && e.RequestID != "" {
		a.status = e.Status
	}
	for _, sentinel := range []error{client.ErrNotFound, client.ErrNotApplied, client.ErrUnknown} {
		if errors.Is(err, sentinel) {
			a.outcome = sentinel
		}
	}
	return a
}

// overHTTP follows docs/api.md, and shares no code with the client.
func overHTTP(t *testing.T, base string) func(context.Context, client.Op, client.Options) answer {
	transport := &http.Transport{DisableCompression: true}
	t.Cleanup(transport.CloseIdleConnections)
	return func(ctx context.Context, op client.Op, options client.Options) answer {
		req, err := http.NewRequestWithContext(ctx, strings.ToUpper(string(op.Verb)), base+pathOf(op.Key, options), bytes.NewReader(op.Value.Data))
		if err != nil {
			return answerOf(err)
		}
		req.Header = headersOf(op)
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return answerOf(err)
		}
		defer func() { _ = resp.Body.Close() }()
		a, err := readAnswer(resp)
		if err != nil {
			return answerOf(err)
		}
		return a
	}
}

func pathOf(key client.Key, o client.Options) string {
	query := url.Values{}
	for name, quorum := range map[string]client.Quorum{"r": o.R, "w": o.W, "pr": o.PR, "pw": o.PW} {
		if quorum != "" {
			query.Set(name, string(quorum))
		}
	}
	if o.SloppyQuorum != nil {
		query.Set("sloppy_quorum", strconv.FormatBool(*o.SloppyQuorum))
	}
	return fmt.Sprintf("/types/%s/buckets/%s/keys/%s?%s",
		url.QueryEscape(cmp.Or(key.Bucket.Type, "default")), url.QueryEscape(key.Bucket.Name), url.QueryEscape(key.Name), query.Encode())
}

func headersOf(op client.Op) http.Header {
	h, v := http.Header{"Accept": {"multipart/mixed"}}, op.Value
	set := func(name, value string) {
		if value != "" {
			h.Add(name, value)
		}
	}
	set("X-Riak-Vclock", op.Context)
	set("Idempotency-Key", op.IdempotencyKey)
	if op.IfAbsent {
		set("If-None-Match", "*")
	}
	if op.IfMatch != nil && *op.IfMatch == "*" {
		set("If-Match", "*")
	} else if op.IfMatch != nil {
		set("If-Match", `"`+*op.IfMatch+`"`)
	}
	if op.Verb != client.OpPut {
		return h
	}
	set("Content-Type", cmp.Or(v.ContentType, "application/octet-stream"))
	set("Content-Encoding", v.Encoding)
	for name, value := range v.Meta {
		h.Add("X-Kvd-Meta-"+name, url.QueryEscape(value))
	}
	for name, terms := range v.Indexes {
		for _, term := range terms {
			h.Add("X-Kvd-Index-"+name, url.QueryEscape(term))
		}
	}
	for _, l := range v.Links {
		h.Add("Link", fmt.Sprintf(`</buckets/%s/keys/%s>; riaktag="%s"`, l.Bucket, l.Key, l.Tag))
	}
	if v.TTL == client.Forever {
		set("X-Kvd-TTL", "never")
	} else if v.TTL != 0 {
		set("X-Kvd-TTL", strconv.Itoa(int(v.TTL.Seconds())))
	}
	return h
}

func readAnswer(resp *http.Response) (answer, error) {
	a := answer{Object: client.Object{Context: resp.Header.Get("X-Riak-Vclock"), Sloppy: resp.Header.Get("X-Kvd-Sloppy") == "true"}}
	etag := strings.Trim(resp.Header.Get("ETag"), `"`)
	switch resp.StatusCode {
	case http.StatusNoContent:
		fence, err := strconv.ParseInt(cmp.Or(resp.Header.Get("X-Kvd-Fence"), "0"), 10, 64)
		a.written = client.Written{ETag: etag, Fence: fence}
		return a, err
	case http.StatusOK:
		a.ETag = etag
		return a, a.addValue(resp.Header, resp.Body)
	case http.StatusMultipleChoices:
		a.ETag = etag
		_, params, err := mime.ParseMediaType(resp.Header.Get("Content-Type"))
		for parts := multipart.NewReader(resp.Body, params["boundary"]); err == nil; {
			var part *multipart.Part
			part, err = parts.NextRawPart()
			if errors.Is(err, io.EOF) {
				return a, nil
			} else if err == nil {
				err = a.addValue(http.Header(part.Header), part)
			}
		}
		return a, err
	}
	cause, err := io.ReadAll(resp.Body)
	a.status, a.cause = resp.StatusCode, string(cause)
	a.outcome = map[string]error{"not-applied": client.ErrNotApplied, "unknown": client.ErrUnknown}[resp.Header.Get("X-Kvd-Outcome")]
	if a.cause == "not found\n" {
		a.outcome = client.ErrNotFound
	}
	return a, err
}

func (a *answer) addValue(h http.Header, body io.Reader) error {
	data, err := io.ReadAll(body)
	v := client.Value{Data: data, ContentType: h.Get("Content-Type"), Encoding: h.Get("Content-Encoding"), Meta: map[string]string{}, Indexes: map[string][]string{}}
	for header, lines := range h {
		parts := strings.SplitN(strings.ToLower(header), "-", 4) // such as x, riak, meta, and a name
		for _, line := range lines {
			if len(parts) < 4 {
				break
			}
			if parts[1] == "kvd" {
				line, _ = url.QueryUnescape(line) // a bad escape gives "", which fails the comparison
			}
			switch parts[2] {
			case "meta":
				v.Meta[parts[3]] = line
			case "index":
				v.Indexes[parts[3]] = append(v.Indexes[parts[3]], strings.Split(line, ", ")...)
			}
		}
	}
	for link := range strings.SplitSeq(strings.Join(h["Link"], ", "), ", ") {
		if target, tag, tagged := strings.Cut(link, `>; riaktag="`); tagged {
			bucket, key, _ := strings.Cut(strings.TrimPrefix(target, "</buckets/"), "/keys/")
			v.Links = append(v.Links, client.Link{Bucket: bucket, Key: key, Tag: strings.TrimSuffix(tag, `"`)})
		}
	}
	if expires := h.Get("X-Kvd-Expires"); expires != "" {
		err = errors.Join(err, v.Expires.UnmarshalText([]byte(expires)))
	}
	a.Values = append(a.Values, v)
	return err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
