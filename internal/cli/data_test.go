package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvd/kvd/client"
)

// pipe runs a command to its end on the given standard input, which cannot be read twice.
func (s server) pipe(stdin string, args ...string) *command {
	c := &command{t: s.t, args: args, done: make(chan struct{})}
	c.status = run(s.t.Context(), args, []string{"KVD_URL=" + s.url}, io.MultiReader(strings.NewReader(stdin)), &c.stdout, &c.stderr)
	close(c.done)
	return c
}

// prints checks that the command succeeds with exactly this on standard output.
func (c *command) prints(want string) {
	c.t.Helper()
	if got := c.exits(exitDone).stdout.String(); got != want {
		c.t.Fatalf("kvd %q prints %q, want %q", c.args, got, want)
	}
}

// in has failures end the given subtest.
func (s server) in(t *testing.T) server { return server{command: &command{t: t}, url: s.url} }

// hangUp returns the URL of a server that closes every connection unanswered.
func hangUp(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	t.Cleanup(server.Close)
	return server.URL
}

func TestCommandsOnKeys(t *testing.T) {
	node := serveNew(t, "a")

	t.Run("bytes go in and come out unchanged", func(t *testing.T) {
		s := node.in(t)
		s.pipe("\xff\x00\n", "put", "b", "a/b +", "--meta", "by=a,b=c", "--index", "n_int=7").prints("")
		s.kvd("get", "b", "a/b +").prints("\xff\x00\n")
		s.kvd("get", "b", "a/b +", "--json").prints(
			`{"key":"a/b +","value":{"base64":"/wAK"},"content_type":"application/octet-stream","meta":{"by":"a,b=c"},"indexes":{"n_int":["7"]}}` + "\n")
		s.kvd("put", "b", "brief", "x", "--ttl", "1h", "--json").prints(`{"key":"brief","outcome":"applied"}` + "\n")
		s.kvd("get", "b", "brief", "--json").exits(exitDone, `"text/plain"`, `"expires"`)
		s.kvd("delete", "b", "brief").prints("")
		s.kvd("get", "b", "brief").exits(exitFailed, "not found")
		s.kvd("delete", "b", "brief", "--json").exits(exitFailed, `"outcome":"not-found"`)
		s.kvd("put", "b", "k", "x", "--w", "9", "--json").exits(exitFailed, `"outcome":"not-applied"`)
	})

	t.Run("a data type is shown as JSON", func(t *testing.T) {
		s := node.in(t)
		c, err := client.New(client.Config{URLs: []string{s.url}})
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		key, change := client.Bucket{Type: "maps", Name: "b"}.Key("k"), client.MapChange{Counters: map[string]int64{"n": 2}, Flags: map[string]bool{"on": true}}
		if err := cmp.Or(c.SetProps(t.Context(), client.Bucket{Type: "maps"}, client.Props{"datatype": "map"}), c.Apply(t.Context(), key, change)); err != nil {
			t.Fatal(err)
		}
		s.kvd("get", "--type", "maps", "b", "k").prints(`{"n_counter":2,"on_flag":true}` + "\n")
		s.kvd("get", "--type", "maps", "b", "k", "--json").exits(exitDone, "application/riak_map")
		s.kvd("delete", "--type", "maps", "b", "k").prints("")
	})

	t.Run("a condition that does not hold has its own status", func(t *testing.T) {
		s := node.in(t)
		type report struct {
			ETag  string
			Fence int64 `json:",string"`
		}
		write := func(args ...string) (r report) {
			must(t, json.Unmarshal([]byte(s.kvd(append(args, "--json")...).exits(exitDone, `"applied"`).stdout.String()), &r))
			return r
		}
		s.kvd("get", "locks", "k", "--etag").exits(exitFailed, "not found")
		s.kvd("put", "locks", "k", "x", "--if-match", "*").exits(exitConflict, "no value")
		created := write("put", "locks", "k", "one", "--if-absent")
		s.kvd("put", "locks", "k", "x", "--if-absent", "--json").exits(exitConflict, "already has a value", `{"key":"k","outcome":"conflict"}`)
		s.kvd("get", "locks", "k", "--etag").prints(created.ETag + "\n")
		swapped := write("put", "locks", "k", "two", "--if-match", `"`+created.ETag+`"`)
		s.kvd("put", "locks", "k", "x", "--if-match", created.ETag).exits(exitConflict, "another ETag")
		s.kvd("delete", "locks", "k", "--if-match", created.ETag).exits(exitConflict, "another ETag")
		s.kvd("put", "locks", "k", "x", "--if-match", "").exits(exitUsage, "ETag is empty")
		s.kvd("delete", "locks", "k", "--if-match", "").exits(exitUsage, "ETag is empty")
		s.kvd("put", "locks", "k", "x", "--if-match", swapped.ETag, "--if-absent").exits(exitUsage, "cannot both hold")
		s.kvd("put", "locks", "k", "x", "--if-absent", "--add").exits(exitUsage, "no condition")
		s.kvd("get", "locks", "k", "--etag", "--json").exits(exitUsage, "only the ETag")
		s.kvd("get", "locks", "k").prints("two")
		deleted := write("delete", "locks", "k", "--if-match", swapped.ETag)
		s.kvd("get", "locks", "k").exits(exitFailed, "not found")
		if created.Fence <= 0 || swapped.Fence <= created.Fence || deleted.Fence <= swapped.Fence {
			t.Errorf("the fences are %d, %d and %d", created.Fence, swapped.Fence, deleted.Fence)
		}
	})

	t.Run("get shows siblings, and put replaces them", func(t *testing.T) {
		s := node.in(t)
		s.kvd("props", "--type", "t", "--set", "ttl=1000h").exits(exitDone, "allow_mult", "3600000")
		s.kvd("put", "--type", "t", "b", "k", "one").prints("")
		s.kvd("put", "--type", "t", "b", "k", "t\x1bwo", "--add").prints("")
		if out := s.kvd("get", "--type", "t", "b", "k").exits(exitFailed, "2 siblings", "one", `t\x1bwo`).stdout.String(); out != "" {
			t.Fatalf("stdout has %q", out)
		}
		s.kvd("get", "--type", "t", "b", "k", "--sibling", "1").prints("one")
		s.kvd("get", "--type", "t", "b", "k", "--sibling", "3").exits(exitFailed, "only 2 values")
		s.kvd("put", "--type", "t", "b", "k", "both").prints("")
		s.kvd("get", "--type", "t", "b", "k").prints("both")
	})

	t.Run("lists have a line for each name, and complete words", func(t *testing.T) {
		s := node.in(t)
		for key, term := range map[string]string{"ada": "36", "al\nan": "41", "a$(x)": "50", "grace": "85"} {
			s.kvd("put", "people", key, "x", "--index", "age_int="+term).prints("")
		}
		s.kvd("keys", "people", "--prefix", "a").prints("a$(x)\nada\nal\\nan\n")
		s.kvd("keys", "people", "--index", "age_int", "--from", "40", "--to", "49", "--json").prints(`{"key":"al\nan","term":"41"}` + "\n")
		s.kvd("keys", "people", "--index", "age_int", "--term", "85").prints("grace\n")
		s.kvd("keys", "people", "--prefix", "a", "--order", "desc", "--limit", "2").prints("al\\nan\nada\n")
		s.kvd("keys", "people", "--index", "age_int", "--order", "desc", "--limit", "2").prints("grace\na$(x)\n")
		s.kvd("keys", "people", "--index", "age_int", "--from", "50").prints("a$(x)\ngrace\n")
		s.kvd("keys", "people", "--index", "age_int", "--to", "40").prints("ada\n")
		s.kvd("buckets", "--json").exits(exitDone, `{"bucket":"people","type":"default","keys":4,`)
		s.kvd("keys", "people", "--type", "typo").exits(exitFailed, "no bucket type")
		s.kvd("__complete", "get", "pe").prints("people\n:4\n")
		s.kvd("__complete", "delete", "people", "a").prints("ada\n:4\n")
		s.kvd("__complete", "keys", "--type", "de").prints("default\n:4\n")
		s.kvd("__complete", "import", "people", "").prints(":0\n")
	})

	t.Run("properties are copied and reset", func(t *testing.T) {
		s := node.in(t)
		document := s.kvd("props", "old", "--set", "w=all", "--set", "r=1", "--json").exits(exitDone).stdout.String()
		s.pipe("\ufeff"+document, "props", "new", "--file", "-", "--set", "r=2", "--json").exits(exitDone, `"w": "all"`, `"r": 2`)
		s.kvd("props", "new", "--reset", "--json").exits(exitDone, `"w": "quorum"`)
		s.kvd("props", "new", "--set", "colour=red").exits(exitFailed, `no property "colour"`)
	})

	t.Run("a second URL stands in for one that fails", func(t *testing.T) {
		s, broken := node.in(t), hangUp(t)
		s.kvd("put", "b", "k", "v", "--url", broken+","+s.url).prints("")
		s.kvd("put", "b", "k", "w", "--url", broken, "--retry-for", "1ns").exits(exitFailed, "not applied", "is a node running")
		s.kvd("put", "b", "k", "w", "--url", broken, "--retry-for", "1ns", "--add", "--json").exits(exitFailed, `"outcome":"unknown"`)
	})
}

func TestCommandsThatMoveData(t *testing.T) {
	from, to, dir := serveNew(t, "from"), serveNew(t, "to"), t.TempDir()
	file, lines := filepath.Join(dir, "backup"), `{"key":"a","value":"1","content_type":"text/plain"}`+"\n"+`{"key":"b","value":"2","content_type":"a/b"}`+"\n"

	from.pipe(lines+"{\n", "import", "b", "-").exits(exitFailed, "line 3: ", "nothing was written")
	from.pipe(lines, "import", "b", "-").exits(exitDone, "Imported 2 keys: 2 written, 0 unchanged.")
	from.kvd("export", "b").prints(lines)
	from.kvd("backup", file, "--json").prints(`{"keys":2}` + "\n")
	from.kvd("restore", file, "--check", "--url", hangUp(t)).exits(exitDone, "is whole, and holds 2 keys")

	whole := from.kvd("backup", "-").exits(exitDone, "Backed up 2 keys.").stdout.String()
	to.pipe(whole[:len(whole)-9], "restore", "-").exits(exitFailed, "cut short", "nothing was written")
	to.kvd("export", "b").prints("")
	to.pipe(whole, "restore", "-", "--json").prints(`{"keys":2,"written":2,"unchanged":0,"failed":0}` + "\n")
	to.kvd("restore", file).exits(exitDone, "0 written, 2 unchanged")
	to.kvd("delete", "b", "a").prints("")
	to.kvd("import", "--from-riak", from.url).exits(exitDone, "Copied 2 keys: 1 written, 1 unchanged.")
	to.kvd("export", "b").prints(lines)

	// This node fails after the backup has begun.
	failing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", "1")
		if !strings.HasSuffix(r.URL.Path, "/props") {
			http.Error(w, "too few nodes", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "{}")
	}))
	defer failing.Close()
	from.kvd("backup", filepath.Join(dir, "failed"), "--url", failing.URL, "--retry-for", "1ns").exits(exitFailed, "too few nodes")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Fatalf("a failed backup left %v (%v)", entries, err)
	}
}

func TestSignalEndsACommandThatWaitsForInput(t *testing.T) {
	stdin, never := io.Pipe()
	defer func() { _ = never.Close() }()
	ctx, signal := context.WithCancel(t.Context())
	go func() {
		_, _ = never.Write([]byte("the start of a value"))
		signal()
	}()
	var stderr strings.Builder
	if status := run(ctx, []string{"put", "b", "k", "--url", hangUp(t)}, nil, stdin, io.Discard, &stderr); status != exitFailed || strings.Contains(stderr.String(), "cannot put") {
		t.Fatalf("exit status %d: %s", status, &stderr)
	}
}

func TestWrongUsageOfCommandsOnData(t *testing.T) {
	environ := []string{"KVD_URL=" + hangUp(t)}
	for line, cause := range map[string]string{
		"put b k ":                           "VALUE is empty",
		"put b k v --meta x":                 "not NAME=VALUE",
		"put b k v --ttl 5":                  "such as 90s",
		"get b k --sibling 0":                "counts from 1",
		"get b k --type=":                    "--type is empty",
		"get b k --url ftp://127.0.0.1:0":    "not a node's URL",
		"keys b --term x":                    "--index goes with",
		"keys b --index i --term x --to y":   "--index goes with",
		"keys b --index a_bin --term=":       "--term is empty",
		"keys b --order up":                  "one of asc, desc",
		"keys b --limit 0":                   "at least 1",
		"props":                              "name a BUCKET",
		"props b --reset --set w=1":          "no other change",
		"export b --json":                    "needs a FILE",
		"import b":                           "FILE is missing",
		"import --from-riak ftp://127.0.0.1": "--from-riak",
	} {
		start(t, environ, strings.Split(line, " ")...).exits(exitUsage, cause)
	}
}

func TestValueCannotSteerTheTerminal(t *testing.T) {
	if got, want := forTerminal("a\tb\n\x1b[2J\r\xff"), "a\tb\n"+`\x1b[2J\r\xff`+"\n"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestBarShowsTheStageAndTheCount(t *testing.T) {
	var stderr strings.Builder
	meter := &keyMeter{p: &process{stderr: &stderr}, drawn: true}
	meter.Stage("Restoring", 8)
	meter.Advance(2)
	meter.close()
	if !strings.Contains(stderr.String(), "Restoring") || !strings.Contains(stderr.String(), "2/8") {
		t.Fatalf("it drew %q", &stderr)
	}
}
