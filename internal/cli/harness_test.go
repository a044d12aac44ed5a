package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

// patience only ends a test that would hang.
const patience = 2 * time.Minute

// small keeps nodes cheap, and off the default ports.
var small = []string{"KVD_HTTP=127.0.0.1:0", "KVD_PEER=127.0.0.1:0", "KVD_PARTITIONS=8", "KVD_LOW_MEMORY=true", "KVD_URL=127.0.0.1:0"}

type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// A command is one run of the program, inside the test's process.
type command struct {
	t              *testing.T
	args           []string
	stdout, stderr buffer
	signal         context.CancelFunc
	done           chan struct{}
	status         int
}

func start(t *testing.T, environ []string, args ...string) *command {
	ctx, cancel := context.WithCancel(context.Background())
	c := &command{t: t, args: args, signal: cancel, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.status = run(ctx, args, environ, strings.NewReader(""), &c.stdout, &c.stderr)
	}()
	t.Cleanup(func() {
		cancel()
		<-c.done
	})
	return c
}

// exits waits for the end, and checks the exit status and that the output has each phrase.
func (c *command) exits(status int, phrases ...string) *command {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(patience):
		c.t.Fatalf("kvd %q does not end:\n%s%s", c.args, &c.stdout, &c.stderr)
	}
	output := c.stdout.String() + c.stderr.String()
	if c.status != status {
		c.t.Fatalf("kvd %q: exit status %d, want %d:\n%s", c.args, c.status, status, output)
	}
	for _, phrase := range phrases {
		if !strings.Contains(output, phrase) {
			c.t.Fatalf("kvd %q does not say %q:\n%s", c.args, phrase, output)
		}
	}
	return c
}

func (c *command) stop() {
	c.t.Helper()
	c.signal()
	c.exits(exitDone)
}

// says waits for output that matches, and returns the groups.
func (c *command) says(pattern string) []string {
	c.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline, ended := time.After(patience), false; ; {
		if match := re.FindStringSubmatch(c.stdout.String() + c.stderr.String()); match != nil {
			return match[1:]
		}
		if ended {
			c.t.Fatalf("kvd %q did not say %q:\n%s%s", c.args, pattern, &c.stdout, &c.stderr)
		}
		select {
		case <-c.done:
			ended = true
		case <-deadline:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// A server is a running kvd serve.
type server struct {
	*command
	dir, url, peer string
}

func serveIn(t *testing.T, dir string, args ...string) server {
	t.Helper()
	c := start(t, small, append([]string{"serve", "--data", dir}, args...)...)
	addrs := c.says(`msg=serving .*url=(\S+) peer=(\S+)\n`)
	return server{c, dir, addrs[0], addrs[1]}
}

func serveNew(t *testing.T, name string, args ...string) server {
	t.Helper()
	return serveIn(t, t.TempDir(), append(args, "--name", name)...)
}

// join adds a node, and waits for its data: joining again only waits.
func (s server) join(name string) server {
	s.t.Helper()
	joiner := serveNew(s.t, name, "--join", s.peer)
	joiner.kvd("join", s.peer).exits(exitDone)
	s.await("a settled cluster", func(status admin.Status) bool { return status.Settled })
	return joiner
}

func (s server) kvd(args ...string) *command {
	return start(s.t, []string{"KVD_URL=" + s.url}, args...)
}

func (s server) view() (status admin.Status) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.kvd("status", "--json").exits(exitDone).stdout.String()), &status); err != nil {
		s.t.Fatal(err)
	}
	return status
}

func (s server) await(what string, holds func(admin.Status) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(s.view()); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("no %s: %+v", what, s.view())
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// writeText returns the path of a new file.
func writeText(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func request(t *testing.T, method, url, body string, wantStatus int) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != wantStatus {
		t.Fatalf("%s %s: %s %s (%v), want %d", method, url, resp.Status, answer, err, wantStatus)
	}
	return string(answer)
}

func put(t *testing.T, base, key, value string) {
	t.Helper()
	request(t, http.MethodPut, base+"/buckets/b/keys/"+key+"?pw=all&timeout=60000", value, http.StatusNoContent)
}

func wantValue(t *testing.T, base, key, want string) {
	t.Helper()
	if got := request(t, http.MethodGet, base+"/buckets/b/keys/"+key+"?timeout=60000", "", http.StatusOK); got != want {
		t.Fatalf("%s holds %q, want %q", key, got, want)
	}
}
