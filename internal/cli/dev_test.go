package cli

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd"
)

func startDev(t *testing.T, args ...string) (c *command, nodes []server) {
	t.Helper()
	c = start(t, small, append([]string{"dev"}, args...)...)
	c.says("Ctrl-C")
	for _, row := range regexp.MustCompile(`(?m)^  n\d+ +(\S+) +(\S+) +127\.0\.0\.1:\d+$`).FindAllStringSubmatch(c.stdout.String(), -1) {
		nodes = append(nodes, server{command: c, url: row[1], peer: row[2]})
	}
	return c, nodes
}

// emptyTempDir returns where the program will put its temporary files.
func emptyTempDir(t *testing.T) string {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	return dir
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != want {
		t.Fatalf("%s holds %v (%v), want %d entries", dir, entries, err, want)
	}
}

func TestDevIsReadyAndQuietAndLeavesNothingBehind(t *testing.T) {
	temp := emptyTempDir(t)
	c, nodes := startDev(t)
	if status := nodes[0].view(); len(nodes) != 3 || len(status.Members) != 3 || !status.Settled || len(status.Warnings) > 0 {
		t.Fatalf("%d nodes are listed, and the first says %+v", len(nodes), status)
	}
	if page := request(t, http.MethodGet, c.says(`The status page is at (\S+)\n`)[0], "", http.StatusOK); !strings.Contains(page, "<html") {
		t.Errorf("the page is %.100q", page)
	}
	t.Run("its curl lines work as pasted", func(t *testing.T) {
		for _, program := range []string{"sh", "curl"} {
			if _, err := exec.LookPath(program); err != nil {
				t.Skip(err)
			}
		}
		lines := c.says(`  (curl .*\n  curl .*)\n`)[0]
		if out, err := exec.CommandContext(t.Context(), "sh", "-ec", lines).Output(); err != nil || string(out) != "hello" {
			t.Fatalf("%s\nprinted %q (%v)", lines, out, err)
		}
	})
	wantEntries(t, temp, 1)
	c.stop()
	wantEntries(t, temp, 0)
	if logged := c.stderr.String(); logged != "" {
		t.Errorf("it logged:\n%s", logged)
	}
}

func TestDevOnABusyPortFailsAndLeavesNothingBehind(t *testing.T) {
	temp := emptyTempDir(t)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = busy.Close() }()
	start(t, small, "dev", "--nodes", "1", "--http", busy.Addr().String()).exits(exitFailed, "cannot start n1", busy.Addr().String())
	wantEntries(t, temp, 0)
}

func TestDevResumesGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, nodes := startDev(t, "--data", dir, "--nodes", "2", "--replicas", "2")
	put(t, nodes[0].url, "k", "kept")
	c.stop()
	start(t, small, "dev", "--data", dir, "--nodes", "1").exits(exitUsage, "holds 2 nodes")

	c, nodes = startDev(t, "--data", dir, "--nodes", "3")
	nodes[2].kvd("leave", "n1").exits(exitDone)
	c.says("n1 has left")
	c.stop()

	_, nodes = startDev(t, "--data", dir)
	if members := nodes[0].view().Members; len(nodes) != 2 || len(members) != 2 {
		t.Fatalf("%d nodes run, and the members are %+v", len(nodes), members)
	}
	for _, n := range nodes {
		if got := request(t, http.MethodGet, n.url+"/buckets/b/keys/k?pr=all&timeout=60000", "", http.StatusOK); got != "kept" {
			t.Errorf("the key holds %q", got)
		}
	}
}

func TestDevResumesWithoutANodeThatLeftJustBeforeTheStop(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	n1 := serveIn(t, filepath.Join(dir, "n1"), "--name", "n1", "--replicas", "1")
	n2 := serveIn(t, filepath.Join(dir, "n2"), "--name", "n2", "--join", n1.peer)
	n2.kvd("join", n1.peer).exits(exitDone)
	n2.kvd("leave", "n1").exits(exitDone)
	n1.exits(exitDone)
	n2.stop()
	if _, nodes := startDev(t, "--data", dir); len(nodes) != 1 || nodes[0].view().Node != "n2" {
		t.Errorf("%d nodes run, want only n2", len(nodes))
	}
	wantEntries(t, dir, 1)
}

func TestDevKeepsOutOfADirectoryWithOtherFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "notes"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, small, "dev", "--data", dir).exits(exitFailed, `such as "notes"`)
	wantEntries(t, dir, 1)
}

func TestDevPortsAreConsecutiveOrFree(t *testing.T) {
	for first, want := range map[string]string{
		"localhost:9000": "localhost:9000 localhost:9001 localhost:9002",
		"[::1]:65533":    "[::1]:65533 [::1]:65534 [::1]:65535",
		":0":             ":0 :0 :0",
	} {
		if got, err := consecutive("--http", first, 3); err != nil || !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("from %s: %v (%v)", first, got, err)
		}
	}
}

func TestDevTakesRiaksPBPortOnlyWhereNothingElseOfItsOwnWouldBe(t *testing.T) {
	for _, c := range []struct {
		cfg   kvd.Config
		nodes int
		want  string
	}{
		{kvd.Config{HTTPAddr: defaultHTTPAddr}, 11, "127.0.0.1:8087"},
		{kvd.Config{HTTPAddr: defaultHTTPAddr}, 12, "127.0.0.1:0"},
		{kvd.Config{HTTPAddr: "127.0.0.1:9000"}, 3, "127.0.0.1:0"},
		{kvd.Config{HTTPAddr: "127.0.0.1:9000", PBAddr: "[::1]:7000"}, 3, "[::1]:7000"},
	} {
		if got := firstPBAddr(c.cfg, c.nodes); got != c.want {
			t.Errorf("%d nodes with --http %s: got %s, want %s", c.nodes, c.cfg.HTTPAddr, got, c.want)
		}
	}
}
