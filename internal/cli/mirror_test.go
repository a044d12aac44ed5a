package cli

import (
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// eventuallyExports waits until the bucket b is exactly so.
func (s server) eventuallyExports(want string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := s.kvd("export", "b").exits(exitDone).stdout.String()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("the bucket holds %q, want %q", got, want)
		}
	}
}

func TestMirrorFollowsShowsItsLagAndGuardsItsStateFile(t *testing.T) {
	t.Parallel()
	source, target, dir := serveNew(t, "a"), serveNew(t, "b"), t.TempDir()
	state := filepath.Join(dir, "state")
	mirror := func(args ...string) *command {
		return source.kvd(slices.Concat([]string{"mirror", "b", "--to", target.url, "--state", state}, args)...)
	}
	source.kvd("mirror", "b", "--state", state).exits(exitUsage, "--to URL is required")
	source.kvd("mirror", "b", "--to", target.url).exits(exitUsage, "--state FILE is required")
	mirror("--to", "ftp://127.0.0.1:0").exits(exitUsage, "--to: ")
	mirror().exits(exitFailed, `kvd props "b" --set changes=true`)
	source.kvd("props", "b", "--set", "changes=true").exits(exitDone)
	source.kvd("put", "b", "k", "1").exits(exitDone)
	target.kvd("put", "b", "own", "1").exits(exitDone)
	mirror("--to", strings.Replace(source.url, "127.0.0.1", "localhost", 1), "--force").exits(exitFailed, "the target is the source")
	mirror().exits(exitFailed, `"b"/"own"`, "--force")
	precious := writeText(t, "my notes")
	if mirror("--state", precious, "--force").exits(exitFailed, "is not a mirror's state"); readText(t, precious) != "my notes" {
		t.Error("a file that is no state was overwritten")
	}
	mirror("--state", dir).exits(exitFailed, "not a regular file")

	running := mirror("--force", "--json")
	var status mirrorStatus
	must(t, json.Unmarshal([]byte(running.says(`(\{"state":"following".*)\n`)[0]), &status))
	if status.Lag == nil || status.AsOf.IsZero() || status.Written != 1 || status.Repaired != 1 {
		t.Errorf("the status is %+v", status)
	}
	target.kvd("keys", "b").prints("k\n")
	mirror().exits(exitFailed, "another kvd mirror is running")
	if link := filepath.Join(dir, "link"); os.Symlink(state, link) == nil {
		mirror("--state", link).exits(exitFailed, "another kvd mirror is running")
	}
	source.kvd("delete", "b", "k").exits(exitDone)
	target.eventuallyExports("")
	running.stop()

	source.kvd("put", "b", "k", "2").exits(exitDone)
	mirror("--once").exits(exitDone, "following: lag ", "1 written")
	target.kvd("get", "b", "k").prints("2")
	mirror("--into", "c").exits(exitFailed, "another mirror")
	mirror("--into", "c", "--state", writeText(t, ""), "--once").exits(exitDone)
	target.kvd("get", "c", "k").prints("2")

	// With the target away, the lag goes on growing from what the file says.
	target.stop()
	mirror("--once", "--retry-for", "1ms").exits(exitFailed, "on the target", "is a node running there")
	stalled := mirror("--json", "--retry-for", "1ms")
	stalled.says(`"state":"stalled".*"lag_seconds":([2-9]|\d\d+)\b.*"error":"on the target`)
	stalled.stop()
}

func TestMirrorHasCredentialsForEachSide(t *testing.T) {
	t.Parallel()
	type secured struct {
		server
		ca    string
		admin []string
	}
	secure := func() secured {
		dir := t.TempDir()
		start(t, nil, "init", dir, "127.0.0.1").exits(exitDone)
		s := secured{server: serveNew(t, "a", "--credentials", filepath.Join(dir, "node")), ca: filepath.Join(dir, "ca.crt")}
		s.admin = []string{"KVD_URL=" + s.url, "KVD_CA=" + s.ca, "KVD_TOKEN_FILE=" + filepath.Join(dir, "admin.token")}
		return s
	}
	source, target := secure(), secure()
	token := func(s secured, right string) string {
		return strings.TrimSpace(start(t, s.admin, "token", "create", "mirror", right, "b").exits(exitDone).stdout.String())
	}
	reader, writer, state := token(source, "--read"), token(target, "--write"), filepath.Join(t.TempDir(), "state")
	start(t, source.admin, "props", "b", "--set", "changes=true", "--set", "allow_mult=true").exits(exitDone)
	start(t, source.admin, "put", "b", "k", "v").exits(exitDone)
	mirror := func(environ []string, args ...string) *command {
		environ = append(environ, "KVD_URL="+source.url, "KVD_CA="+source.ca, "KVD_TOKEN="+reader)
		return start(t, environ, slices.Concat([]string{"mirror", "b", "--to", target.url, "--state", state, "--retry-for", "1ms"}, args)...)
	}
	both := []string{"KVD_TO_CA=" + target.ca, "KVD_TO_TOKEN=" + writer}
	mirror(nil).exits(exitFailed, "on the target", "with --to-ca or KVD_TO_CA")
	mirror(nil, "--to-ca", source.ca).exits(exitFailed, "--to-ca or KVD_TO_CA names is not this cluster's")
	mirror(nil, "--to-ca", target.ca).exits(exitFailed, "no token was given: put one in KVD_TO_TOKEN")
	mirror(both, "--ca", target.ca).exits(exitFailed, "on the source", "--ca or KVD_CA names")
	mirror(both).exits(exitFailed, `kvd props "b" --set allow_mult=true --set changes=true --set last_write_wins=false`)
	start(t, target.admin, "props", "b", "--set", "allow_mult=true", "--set", "changes=true").exits(exitDone)

	running := mirror(nil, "--to-ca", target.ca, "--to-token-file", writeText(t, writer+"\n"), "--retry-for", "1m")
	running.says("following")
	start(t, target.admin, "get", "b", "k").prints("v")
	start(t, target.admin, "token", "revoke", "mirror").exits(exitDone)
	running.exits(exitFailed, "on the target", "revoked")
	if secretPattern.MatchString(running.stderr.String() + readText(t, state)) {
		t.Error("the output or the state has a token")
	}
}

// A tokenRecorder stands before a node that has no credentials, and speaks HTTPS for it.
type tokenRecorder struct {
	url, ca string
	mu      sync.Mutex
	tokens  map[string]bool
}

func newTokenRecorder(t *testing.T, node server) *tokenRecorder {
	base, err := url.Parse(node.url)
	must(t, err)
	rec, forward := &tokenRecorder{tokens: map[string]bool{}}, httputil.NewSingleHostReverseProxy(base)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {} // a poll that was cut off
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("Authorization"); token != "" {
			rec.mu.Lock()
			rec.tokens[token] = true
			rec.mu.Unlock()
		}
		r.Header.Del("Authorization")
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	rec.url, rec.ca = proxy.URL, writeText(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
	return rec
}

func (r *tokenRecorder) seen() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(slices.Sorted(maps.Keys(r.tokens)), ", ")
}

func TestMirrorSendsEachTokenToItsOwnSideAlone(t *testing.T) {
	t.Parallel()
	source, target := serveNew(t, "a"), serveNew(t, "b")
	source.kvd("props", "b", "--set", "changes=true").exits(exitDone)
	source.kvd("put", "b", "k", "v").exits(exitDone)
	state, first, second := filepath.Join(t.TempDir(), "state"), "kvd_"+strings.Repeat("A", 26), "kvd_"+strings.Repeat("B", 26)
	for _, c := range []struct{ environ, want []string }{
		{[]string{"KVD_TOKEN=" + first, "KVD_TO_TOKEN=" + second}, []string{"Bearer " + first, "Bearer " + second}},
		{[]string{"KVD_TOKEN_FILE=" + writeText(t, first)}, []string{"Bearer " + first, ""}},
		{[]string{"KVD_TO_TOKEN_FILE=" + writeText(t, second)}, []string{"", "Bearer " + second}},
	} {
		from, to := newTokenRecorder(t, source), newTokenRecorder(t, target)
		start(t, c.environ, "mirror", "b", "--url", from.url, "--ca", from.ca, "--to", to.url, "--to-ca", to.ca, "--state", state, "--once").exits(exitDone)
		if got := []string{from.seen(), to.seen()}; !slices.Equal(got, c.want) {
			t.Errorf("with %q the sides saw %q, want %q", c.environ, got, c.want)
		}
	}
}
