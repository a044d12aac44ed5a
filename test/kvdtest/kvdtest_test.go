package kvdtest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/test/kvdtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func do(t *testing.T, method, url, body string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, string(text)
}

func expect(t *testing.T, method, url, body string, status int, answer string) {
	t.Helper()
	if got, text := do(t, method, url, body); got != status || !strings.Contains(text, answer) {
		t.Fatalf("%s %s: %d %q, want %d %q", method, url, got, text, status, answer)
	}
}

const key = "/buckets/b/keys/k"

func TestEveryOperation(t *testing.T) {
	c := kvdtest.New(t, 3)
	expect(t, "PUT", c.URL(0)+key, "one", 204, "")

	added := c.Add()
	c.Leave(0)
	expect(t, "GET", c.URL(added)+key, "", 200, "one")
	if urls := c.URLs(); len(urls) != 3 {
		t.Fatalf("%d nodes are running, want 3", len(urls))
	}

	c.Crash(1)
	expect(t, "PUT", c.URL(2)+key, "two", 204, "")
	c.Restart(1)
	expect(t, "GET", c.URL(1)+key, "", 200, "two")

	c.Partition(1)
	expect(t, "GET", c.URL(1)+key+"?timeout=200", "", 503, "owners")
	expect(t, "PUT", c.URL(2)+key, "three", 204, "")
	c.Heal()
	expect(t, "GET", c.URL(1)+key, "", 200, "three")
}

func TestAFrozenNodeAnswersNothingAndLosesNothing(t *testing.T) {
	c := kvdtest.New(t, 3)
	expect(t, "PUT", c.URL(0)+key+"?w=all", "one", 204, "")
	c.Freeze(2)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	ping, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL(2)+"/ping", nil)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := http.DefaultClient.Do(ping)
	if err == nil {
		_ = resp.Body.Close()
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a ping of the frozen node ended with %v, want silence", err)
	}
	expect(t, "GET", c.URL(0)+key+"?r=all&timeout=200", "", 503, "")
	expect(t, "PUT", c.URL(0)+key, "two", 204, "")

	c.Thaw(2)
	expect(t, "GET", c.URL(2)+key+"?r=all", "", 200, "two")

	c.Freeze(1)
	c.Restart(1) // the new process is not frozen
	expect(t, "GET", c.URL(1)+key, "", 200, "two")
	c.Freeze(0) // the end of the test must still stop it
}

func TestAdvanceReachesNodesInEveryCondition(t *testing.T) {
	c := kvdtest.New(t, 3)
	expect(t, "PUT", c.URL(0)+"/buckets/b/keys/stays", "for ever", 204, "")
	for _, tc := range []struct {
		by           time.Duration
		harm, repair func(int)
	}{
		{4 * time.Second, func(int) {}, func(int) {}},
		{time.Minute, c.Freeze, c.Thaw},
		{time.Hour, func(i int) { c.Partition(i) }, func(int) { c.Heal() }},
		{100 * 365 * 24 * time.Hour, c.Crash, c.Restart},
	} {
		expect(t, "POST", c.URL(0)+"/batch", `{"ops":[{"op":"put","bucket":"b","key":"k","content":{"value":"brief"},"ttl":`+strconv.Itoa(int(tc.by.Seconds()))+`}]}`, 200, "204")
		expect(t, "GET", c.URL(1)+key, "", 200, "brief")
		tc.harm(2)
		c.Advance(tc.by)
		expect(t, "GET", c.URL(1)+key, "", 404, "")
		tc.repair(2)
		expect(t, "GET", c.URL(2)+key, "", 404, "")
		expect(t, "GET", c.URL(2)+"/buckets/b/keys/stays", "", 200, "for ever")
	}
	expect(t, "GET", c.URL(c.Add())+key, "", 404, "")
}

func TestWithConfig(t *testing.T) {
	c := kvdtest.New(t, 1, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) { cfg.MaxValueBytes = 4 }))
	expect(t, "PUT", c.URL(0)+key, "1234", 204, "")
	expect(t, "PUT", c.URL(0)+key, "12345", 413, "")
}

func TestLeaksNoFile(t *testing.T) {
	open := func() int {
		files, err := os.ReadDir("/dev/fd")
		if err != nil {
			t.Skip("this system does not list open files:", err)
		}
		return len(files)
	}
	run := func(t *testing.T) {
		c := kvdtest.New(t, 3)
		expect(t, "PUT", c.URL(0)+key, "one", 204, "")
		c.Restart(1)
	}
	t.Run("warm up the runtime's own files", run)
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	before := open()
	t.Run("measured", run)
	goleak.VerifyNone(t, goleak.IgnoreAnyFunction("testing.(*M).Run"))
	if after := open(); after > before {
		t.Fatalf("%d files were open before the cluster, and %d after", before, after)
	}
}

// BenchmarkNew measures how long three nodes take to be ready.
func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		kvdtest.New(b, 3)
	}
}
