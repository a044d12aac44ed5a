package secure

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return strings.TrimSpace(string(text))
}

// install replaces a file as docs/security.md says to.
func install(t *testing.T, dir, name, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, "new"), []byte(text), 0o600))
	check(t, os.Rename(filepath.Join(dir, "new"), filepath.Join(dir, name)))
}

// initialise does what kvd init does.
func initialise(t *testing.T) (dir string) {
	dir = t.TempDir()
	check(t, credentials.Create(dir, nil))
	return dir
}

type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// storedValue is what every test stores.
const storedValue = "a-confidential-value"

// A cluster has HTTPS, tokens and mutual TLS. Its nodes log at debug level, and
// the test fails if a secret or a value ever shows there.
type cluster struct {
	*rig.Cluster
	t *testing.T
	// home is the operator's directory, and dirs each node's copy of its part.
	home  string
	dirs  map[int]string
	logs  map[int]*logBook
	admin string
	trust *tls.Config

	secrets []string
}

// newCluster has prepare, unless it is nil, change each node's credentials before its first start.
func newCluster(t *testing.T, cfg rig.Config, prepare func(dir string)) *cluster {
	c := &cluster{t: t, home: initialise(t), dirs: map[int]string{}, logs: map[int]*logBook{}}
	c.admin = read(t, c.home, credentials.AdminTokenFile)
	c.secrets = []string{
		storedValue, c.admin, read(t, c.home, credentials.NodeDir, credentials.PeerSecretFile),
		strings.Split(read(t, c.home, credentials.NodeDir, credentials.HTTPSKeyFile), "\n")[2],
	}
	t.Cleanup(c.checkLogs) // after the nodes have stopped
	copies := t.TempDir()
	cfg.Settings = func(i int, s *node.Settings) {
		if c.dirs[i] == "" {
			c.dirs[i], c.logs[i] = filepath.Join(copies, fmt.Sprint(i)), &logBook{}
			check(t, os.CopyFS(c.dirs[i], os.DirFS(filepath.Join(c.home, credentials.NodeDir))))
			if prepare != nil {
				prepare(c.dirs[i])
			}
		}
		s.Credentials, s.Partitions = c.dirs[i], 8
		s.Logger = slog.New(slog.NewTextHandler(c.logs[i], &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	c.Cluster = rig.New(t, cfg)
	c.trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	c.trust.RootCAs.AppendCertsFromPEM([]byte(read(t, c.home, credentials.CACertFile)))
	c.HTTP.Transport.(*http.Transport).TLSClientConfig = c.trust
	return c
}

func (c *cluster) checkLogs() {
	for _, log := range c.logs {
		for line := range strings.Lines(log.String()) {
			for _, secret := range c.secrets {
				if strings.Contains(line, secret) {
					c.t.Errorf("%q is in the log: %s", secret, line)
				}
			}
			if c.t.Failed() && !strings.Contains(line, "level=DEBUG") {
				c.t.Log(strings.TrimSpace(line))
			}
		}
	}
}

// awaitLog waits until node i has logged text, after the given length of its log.
func (c *cluster) awaitLog(i, from int, text string) {
	c.t.Helper()
	c.Eventually(func(context.Context) error {
		if !strings.Contains(c.logs[i].String()[from:], text) {
			return fmt.Errorf("node %d has not logged %q", i, text)
		}
		return nil
	})
}

// reconfigure installs a file on the given nodes, and waits until they have taken it up.
func (c *cluster) reconfigure(name, text string, nodes ...int) {
	c.t.Helper()
	lengths := map[int]int{}
	for _, i := range nodes {
		lengths[i] = len(c.logs[i].String())
		install(c.t, c.dirs[i], name, text)
	}
	for i, length := range lengths {
		c.awaitLog(i, length, "reloaded the credentials")
	}
}

type reply struct {
	t      *testing.T
	line   string
	status int
	header http.Header
	body   string
}

// send sends a line like "PUT /path". Headers are like "Name: value". A failure to get an answer has the status 0.
func send(t *testing.T, client *http.Client, base, line, body string, headers ...string) reply {
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequest(method, base+path, strings.NewReader(body))
	if err != nil {
		return reply{t: t, line: line, body: err.Error()}
	}
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
	resp, err := client.Do(req)
	if err != nil {
		return reply{t: t, line: line, body: err.Error()}
	}
	defer func() { _ = resp.Body.Close() }()
	got, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{t: t, line: line, body: err.Error()}
	}
	return reply{t, line, resp.StatusCode, resp.Header, string(got)}
}

// do sends to node i with a secret, unless that is empty.
func (c *cluster) do(i int, secret, line, body string, headers ...string) reply {
	if secret != "" {
		headers = append(headers, "Authorization: Bearer "+secret)
	}
	return send(c.t, c.HTTP, c.URL(i), line, body, headers...)
}

func (r reply) is(status int, headers ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Errorf("%s: status %d (%.200q), want %d", r.line, r.status, r.body, status)
	}
	for _, header := range headers {
		if name, want, _ := strings.Cut(header, ": "); r.header.Get(name) != want {
			r.t.Errorf("%s: %s is %q, want %q", r.line, name, r.header.Get(name), want)
		}
	}
	return r
}

func (r reply) mentions(text string) {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Errorf("%s: %.400q does not mention %q", r.line, r.body, text)
	}
}

// k is a key's path, with all the time that a busy machine may need.
const k = "/buckets/b/keys/k?timeout=60000"

// createToken has node i make a token, and returns its secret.
func (c *cluster) createToken(i int, name, grants string) string {
	c.t.Helper()
	var made admin.NewToken
	r := c.do(i, c.admin, "POST /admin/tokens", `{"name":"`+name+`","grants":[`+grants+`]}`).is(200)
	check(c.t, json.Unmarshal([]byte(r.body), &made))
	c.secrets = append(c.secrets, made.Secret)
	return made.Secret
}

// awaitStatus waits until node i answers a read of k with a status.
func (c *cluster) awaitStatus(i int, secret string, status int) {
	c.t.Helper()
	c.Eventually(func(context.Context) error {
		if r := c.do(i, secret, "GET "+k, ""); r.status != status {
			return fmt.Errorf("node %d answers %d (%s), not %d", i, r.status, r.body, status)
		}
		return nil
	})
}
