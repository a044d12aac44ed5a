package damage

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kvd/kvd"
)

const (
	keys = 240
	// The writes come in rounds, each of which goes over what the earlier ones wrote.
	rounds = 3
	// crashIn names a directory in which the test binary runs the last round, and waits to be killed.
	crashIn = "DAMAGE_CRASH_IN"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(crashIn); dir != "" {
		n, err := start(context.Background(), dir)
		if err == nil {
			err = writeRound(n, rounds-1)
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("written")
		_, _ = io.Copy(io.Discard, os.Stdin) // which ends with the parent
		return
	}
	m.Run()
}

func start(ctx context.Context, dir string) (*kvd.Node, error) {
	return kvd.Start(ctx, kvd.Config{
		DataDir: dir, HTTPAddr: "127.0.0.1:0", PeerAddr: "127.0.0.1:0", Partitions: 4, Replicas: 1, LowMemory: true,
		Logger: slog.New(slog.DiscardHandler),
	})
}

func call(n *kvd.Node, method, path, body string) (status int, answer string) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, path, strings.NewReader(body))
	r.Header.Set("Content-Type", "text/plain")
	n.Handler().ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

func pathOf(key int) string { return fmt.Sprintf("/buckets/b/keys/key%03d", key) }

// written says whether a round writes a key, and what: the empty value is a delete.
func written(round, key int) (value string, writes bool) {
	value = fmt.Sprintf("round %d, key %d;", round, key)
	switch {
	case round > 0 && key%10 == round:
		value = ""
	case key == keys/2:
		// This goes straight to Badger, and takes the journal with it. What follows stays in a new one.
		value = strings.Repeat(value, 30_000)
	case key%12 == 0:
		value = strings.Repeat(value, 200)
	}
	return value, round == 0 || key%(round+1) == 0 || value == ""
}

func finalValue(key int) (final string) {
	for round := range rounds {
		if value, writes := written(round, key); writes {
			final = value
		}
	}
	return final
}

func writeRound(n *kvd.Node, round int) error {
	for key := range keys {
		value, writes := written(round, key)
		method := http.MethodPut
		if value == "" {
			method = http.MethodDelete
		}
		if !writes {
			continue
		}
		if status, answer := call(n, method, pathOf(key), value); status != http.StatusNoContent {
			return fmt.Errorf("%s %s: %d %s", method, pathOf(key), status, answer)
		}
	}
	return nil
}

// fill returns a directory that has had every round, in a run each.
func fill(t *testing.T, crash bool) string {
	dir := t.TempDir()
	for round := range rounds {
		if crash && round == rounds-1 {
			crashAfterLastRound(t, dir)
			break
		}
		n, err := start(t.Context(), dir)
		must(t, err)
		must(t, writeRound(n, round))
		must(t, n.Close())
	}
	return dir
}

func crashAfterLastRound(t *testing.T, dir string) {
	self, err := os.Executable()
	must(t, err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), crashIn+"="+dir), os.Stderr
	_, err = cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	must(t, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the signal
}

// check fails on any wrong answer, and returns how many keys the node cannot tell.
func check(t *testing.T, n *kvd.Node) (unknown int) {
	t.Helper()
	listed, listing := call(n, http.MethodGet, "/buckets/b/keys?keys=true", "")
	for key := range keys {
		want := finalValue(key)
		switch status, got := call(n, http.MethodGet, pathOf(key), ""); {
		case status == http.StatusServiceUnavailable:
			unknown++
		case want == "" && status != http.StatusNotFound, want != "" && (status != http.StatusOK || got != want):
			t.Fatalf("key %d: got %d %.30q, want %.30q", key, status, got, want)
		}
		if listed != http.StatusServiceUnavailable && strings.Contains(listing, fmt.Sprintf("key%03d", key)) != (want != "") {
			t.Fatalf("the listing, of status %d, is wrong about key %d", listed, key)
		}
	}
	return unknown
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
