package cli

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cli/screen"
)

var (
	million     = flag.Bool("million", false, "measure the memory that listing, export, backup and restore take")
	millionKeys = flag.String("million.keys", "100000,1000000", "the counts of keys for -million, smallest first")
)

// Keeping as little as each key's name would take more than this for a million.
const allowedGrowth = 16 << 20

func TestMemoryDoesNotGrowWithTheCountOfKeys(t *testing.T) {
	if !*million {
		t.Skip("it takes minutes; pass -million")
	}
	binary := filepath.Join(t.TempDir(), "kvd")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/kvd").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	rows := [][]string{{"keys", "step", "time", "command's peak RSS", "server's heap before", "its peak", "its peak live heap"}}
	smallest := map[string]int64{}
	for field := range strings.SplitSeq(*millionKeys, ",") {
		keys, err := strconv.Atoi(field)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(field, func(t *testing.T) {
			dir := t.TempDir()
			lines, saved, out := filepath.Join(dir, "lines"), filepath.Join(dir, "backup"), filepath.Join(dir, "out")
			writeKeys(t, lines, keys)
			step := func(url string, wantLines int, want string, args ...string) {
				m := measure(t, binary, url, out, args...)
				if got := countLines(t, out); got != wantLines || !strings.Contains(m.stderr, want) {
					t.Fatalf("%s printed %d lines and %q, want %d and %q", args[0], got, m.stderr, wantLines, want)
				}
				rows = append(rows, []string{field, args[0], m.took.Round(100 * time.Millisecond).String(),
					screen.Bytes(m.command), screen.Bytes(m.heapBefore), screen.Bytes(m.heap), screen.Bytes(m.live)})
				if smallest[args[0]] == 0 {
					smallest[args[0]] = m.command
				} else if m.command > smallest[args[0]]+allowedGrowth {
					t.Errorf("%s grew from %s to %s", args[0], screen.Bytes(smallest[args[0]]), screen.Bytes(m.command))
				}
			}
			all := screen.Count(keys, "key")
			url, stop := serveBinary(t, binary)
			step(url, 0, all, "import", "b", lines)
			step(url, keys, "", "keys", "b")
			step(url, keys, all, "export", "b")
			step(url, 0, all, "backup", saved)
			stop()
			url, _ = serveBinary(t, binary)
			step(url, 0, all+": "+strings.Fields(all)[0]+" written", "restore", saved)
		})
	}
	t.Log("\n" + screen.Table(rows))
}

func writeKeys(t *testing.T, path string, keys int) {
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	out := bufio.NewWriter(file)
	for i := range keys {
		_, _ = fmt.Fprintf(out, `{"key":"key-%016d","value":"%064d"}`+"\n", i, i)
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

func countLines(t *testing.T, path string) int {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Count(string(data), "\n")
}

// serveBinary starts a node as a process, with default settings, and returns its URL.
func serveBinary(t *testing.T, binary string) (url string, stop func()) {
	c := &command{t: t, args: []string{"serve"}, done: make(chan struct{})}
	cmd := exec.Command(binary, "serve", "--data", t.TempDir(), "--http", "127.0.0.1:0", "--peer", "127.0.0.1:0")
	cmd.Stderr, cmd.Env = &c.stderr, []string{}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(c.done)
		_ = cmd.Wait()
	}()
	stop = func() {
		_ = cmd.Process.Kill()
		<-c.done
	}
	t.Cleanup(stop)
	return c.says(`msg=serving .*url=(\S+) `)[0], stop
}

type measurement struct {
	took                            time.Duration
	stderr                          string
	command, heapBefore, heap, live int64
}

// measure samples /proc, since the peak that wait reports includes what the parent had at the fork.
func measure(t *testing.T, binary, url, out string, args ...string) (m measurement) {
	stdout, err := os.Create(out)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stdout.Close() }()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), binary, append(args, "--url", url)...)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	m.heapBefore, _ = serverHeap(t, url)
	began, ended := time.Now(), make(chan error, 1)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() { ended <- cmd.Wait() }()
	for sample := 0; ; sample++ {
		select {
		case err := <-ended:
			if m.took, m.stderr = time.Since(began), stderr.String(); err != nil || m.command == 0 {
				t.Fatalf("%s, with a peak of %d bytes: %v\n%s", args[0], m.command, err, m.stderr)
			}
			return m
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)) // it may have just ended
		m.command = max(m.command, figure(status, "VmHWM:")<<10)
		if sample%20 == 0 {
			heap, live := serverHeap(t, url)
			m.heap, m.live = max(m.heap, heap), max(m.live, live)
		}
	}
}

// serverHeap returns the heap with its garbage, and what the last collection left, which is half of the next one's goal.
func serverHeap(t *testing.T, url string) (heap, live int64) {
	resp, err := http.Get(url + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	metrics, err := io.ReadAll(resp.Body)
	if heap = figure(metrics, "go_memstats_heap_alloc_bytes"); err != nil || heap == 0 {
		t.Fatalf("/metrics has no heap size: %s, %v", resp.Status, err)
	}
	return heap, figure(metrics, "go_memstats_next_gc_bytes") / 2
}

func figure(text []byte, name string) int64 {
	match := regexp.MustCompile(`(?m)^` + name + `\s+(\S+)`).FindSubmatch(text)
	if match == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(string(match[1]), 64)
	return int64(n)
}
