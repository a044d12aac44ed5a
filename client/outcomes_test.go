package client_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

// A script plays any number of nodes, which give its replies in turn.
type script struct {
	mu      sync.Mutex
	replies []string
	batches [][]api.Op
}

const (
	unreachable = "unreachable"
	dropped     = "dropped"
	overloaded  = "overloaded"
	gateway     = "gateway"
	forbidden   = "forbidden"
	redirected  = "redirected"
	webPage     = "web page"
	noContent   = "a web server's 204"

	applied  = `{"status":204}`
	declined = `{"status":503,"error":"no owner","outcome":"not-applied"}`
	timedOut = `{"status":503,"error":"timed out","outcome":"unknown"}`
	conflict = `{"status":409,"error":"too many siblings","outcome":"not-applied","request":"r1"}`
	absent   = `{"status":404,"error":"not found","outcome":"not-applied"}`
	deferred = `{"status":503,"error":"no room","outcome":"not-applied","deferred":true}`
)

func (s *script) next(only string) (reply string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.replies) > 0 && (only == "" || s.replies[0] == only) {
		reply, s.replies = s.replies[0], s.replies[1:]
	}
	return reply
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch api.Batch
	if r.URL.Path != "/batch" {
		batch.Ops = []api.Op{{Verb: api.Put, IdempotencyKey: api.Bytes(r.Header.Get("Idempotency-Key"))}}
		value, _ := io.ReadAll(r.Body)
		batch.Ops[0].Content = &api.Content{Value: api.Bytes(value)}
	} else {
		_ = json.NewDecoder(r.Body).Decode(&batch)
	}
	s.mu.Lock()
	s.batches = append(s.batches, batch.Ops)
	s.mu.Unlock()
	switch reply := s.next(""); reply {
	case dropped:
		panic(http.ErrAbortHandler)
	case gateway:
		w.WriteHeader(http.StatusBadGateway)
	case forbidden:
		w.WriteHeader(http.StatusForbidden)
	case redirected:
		http.Redirect(w, r, "/elsewhere", http.StatusFound)
	case webPage:
		_, _ = io.WriteString(w, "<html>")
	case overloaded:
		w.Header().Set("X-Request-Id", "r")
		w.Header().Set("X-Kvd-Outcome", "not-applied")
		http.Error(w, "too many requests", http.StatusServiceUnavailable)
	case noContent:
		w.WriteHeader(http.StatusNoContent)
	default:
		if r.URL.Path != "/batch" {
			answerAlone(w, reply)
		} else {
			_, _ = io.WriteString(w, `{"results":[`+reply+`]}`)
		}
	}
}

// answerAlone says what a batch's result does, to a request that is not in a batch.
func answerAlone(w http.ResponseWriter, reply string) {
	result := api.Result{Status: http.StatusTeapot, Request: "r"}
	_ = json.Unmarshal([]byte(reply), &result)
	w.Header().Set("X-Request-Id", result.Request)
	w.Header().Set("X-Kvd-Sloppy", strconv.FormatBool(result.Sloppy))
	if result.Error == "" {
		w.WriteHeader(result.Status)
		return
	}
	w.Header().Set("X-Kvd-Outcome", string(result.Outcome))
	http.Error(w, result.Error, result.Status)
}

// play returns a client that has one try for each reply.
func play(t *testing.T, replies ...string) (*client.Client, *script) {
	s := &script{replies: replies}
	urls := slices.Repeat([]string{serve(t, s.ServeHTTP)}, len(replies))
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if s.next(unreachable) != "" {
			return nil, errRefused
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}}
	return connect(t, client.Config{URLs: urls, HTTPClient: &http.Client{Transport: transport}, RetryFor: time.Nanosecond, Patience: patience}), s
}

func TestWriteIsNotAppliedOnlyIfEveryTryWas(t *testing.T) {
	for _, test := range []struct {
		replies []string
		want    error
	}{
		{[]string{unreachable, unreachable}, client.ErrNotApplied},
		{[]string{unreachable, overloaded, declined, conflict}, client.ErrNotApplied},
		{[]string{forbidden}, client.ErrNotApplied},
		{[]string{declined, absent}, client.ErrNotFound},
		{[]string{dropped, unreachable}, client.ErrUnknown},
		{[]string{dropped, conflict}, client.ErrUnknown},
		{[]string{timedOut, overloaded}, client.ErrUnknown},
		{[]string{timedOut, absent}, client.ErrUnknown},
		{[]string{gateway, declined}, client.ErrUnknown},
		{[]string{redirected}, client.ErrUnknown},
		{[]string{webPage}, client.ErrUnknown},
		{[]string{noContent}, client.ErrUnknown},
		{[]string{dropped, unreachable, timedOut, gateway, overloaded, deferred, applied}, nil},
	} {
		// A lone put is not sent as a batch, and never hears "not found".
		for _, verb := range []client.Verb{client.OpDelete, client.OpPut} {
			if verb == client.OpPut && slices.Contains(test.replies, absent) {
				continue
			}
			t.Run(string(verb)+","+strings.Join(test.replies, ","), func(t *testing.T) {
				c, s := play(t, test.replies...)
				if err := c.Batch(t.Context(), []client.Op{{Verb: verb, Key: plain.Key("k")}})[0].Err; test.want == nil {
					must(t, err)
				} else {
					wantOutcome(t, err, test.want)
				}
				if left := s.next(""); left != "" {
					t.Errorf("it gave up before %s", left)
				}
				for _, ops := range s.batches {
					if key := ops[0].IdempotencyKey; key == "" || key != s.batches[0][0].IdempotencyKey {
						t.Errorf("a try has the idempotency key %q, and the first %q", key, s.batches[0][0].IdempotencyKey)
					}
				}
			})
		}
	}
}

func TestRequestThatNetHTTPRepeatsByItselfIsUnknown(t *testing.T) {
	s := &script{replies: []string{overloaded, dropped, overloaded}}
	// It repeats a request with this header if a connection that it had used before breaks.
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	keyed := roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header["Idempotency-Key"] = nil
		return transport.RoundTrip(r)
	})
	c := connect(t, client.Config{URLs: []string{serve(t, s.ServeHTTP)}, HTTPClient: &http.Client{Transport: keyed}, RetryFor: time.Nanosecond})
	wantOutcome(t, c.Add(t.Context(), plain.Key("k"), text("v")), client.ErrNotApplied)
	wantOutcome(t, c.Add(t.Context(), plain.Key("k"), text("v")), client.ErrUnknown)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestErrorHasTheLastTrysDetails(t *testing.T) {
	c, _ := play(t, conflict)
	err := c.Add(t.Context(), plain.Key("k"), text("v"))
	if e, ok := errors.AsType[*client.Error](err); !ok || e.Status != http.StatusConflict || e.RequestID != "r1" ||
		e.Error() != `cannot put "plain"/"k" (not applied): too many siblings` {
		t.Fatalf("%#v: %v", err, err)
	}
}

func TestReadThatCannotTellIsNotNotFound(t *testing.T) {
	for _, reply := range []string{unreachable, dropped, timedOut, webPage} {
		c, _ := play(t, reply)
		_, err := c.Get(t.Context(), plain.Key("k"))
		wantOutcome(t, err, nil)
	}
	c := connect(t, client.Config{URLs: []string{serve(t, http.NotFound)}})
	_, err := c.Get(t.Context(), plain.Key("k"))
	wantOutcome(t, err, nil)
}

func TestCancelledWriteIsUnknownOnlyOnceItWasSent(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c := connect(t, client.Config{URLs: []string{serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})}})
	for _, want := range []error{client.ErrUnknown, client.ErrNotApplied} {
		err := c.Add(ctx, plain.Key("k"), text("v"))
		if wantOutcome(t, err, want); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
}

func TestRetryInABatchIsNotOvertakenOnItsKey(t *testing.T) {
	c, s := play(t, timedOut+","+applied, applied, applied)
	put := func(key client.Key, value string) client.Op {
		return client.Op{Verb: client.OpPut, Key: key, Value: text(value)}
	}
	sameKey := client.Bucket{Type: "default", Name: plain.Name}.Key("a")
	for _, r := range c.Batch(t.Context(), []client.Op{put(plain.Key("a"), "a1"), put(sameKey, "a2"), put(plain.Key("b"), "b1")}) {
		must(t, r.Err)
	}
	sent := ""
	for _, ops := range s.batches {
		for _, op := range ops {
			sent += string(op.Content.Value) + " "
		}
		sent += "| "
	}
	if want := "a1 b1 | a1 | a2 | "; sent != want {
		t.Fatalf("sent %q, want %q", sent, want)
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	for _, cfg := range []client.Config{
		{}, {URLs: []string{""}}, {URLs: []string{"ftp://n0"}}, {URLs: []string{"n0?x"}}, {URLs: []string{"n0"}, RetryFor: -1},
		{URLs: []string{"n0"}, Token: "secret\n"}, {URLs: []string{"ftp://me:secret@n0"}},
		{URLs: []string{"http://me:secret@n0"}, TLS: &tls.Config{}}, {URLs: []string{"n0"}, TLS: &tls.Config{}, HTTPClient: &http.Client{}},
	} {
		if _, err := client.New(cfg); err == nil {
			t.Errorf("%+v was accepted", cfg)
		} else if strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows a secret: %v", err)
		}
	}
}
