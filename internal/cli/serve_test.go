package cli

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestServeStopsOnASignalAndResumes(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a")
	put(t, a.url, "k", "kept")
	start(t, small, "serve", "--data", a.dir).exits(exitFailed, "in use by another kvd")
	a.stop()
	if logged := a.stderr.String(); strings.Count(logged, "\n") != 1 {
		t.Errorf("a healthy run logged more than its addresses:\n%s", logged)
	}
	a = serveIn(t, a.dir)
	wantValue(t, a.url, "k", "kept")
	a.kvd("status").exits(exitDone, "settled, 3 replicas, 8 partitions", "a holds 1 key ", "(few-members)")
}

func TestServeTakesSettingsFromFlagsThenEnvironmentThenFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "kvd.toml")
	if err := os.WriteFile(file, []byte("name = 'file'\nzone = 'file'\nweight = 7\nmax-value-bytes = '1KiB'\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	environ := slices.Concat(small, []string{"KVD_CONFIG=" + file, "KVD_NAME=env", "KVD_ZONE=env", "KVD_COLOUR=red"})
	s := server{command: start(t, environ, "serve", "--data", t.TempDir(), "--name", "flag")}
	s.url = s.says(`url=(\S+) `)[0]
	if m := s.view().Members[0]; m.Name != "flag" || m.Zone != "env" || m.Weight != 7 {
		t.Errorf("the member is %+v", m)
	}
	put(t, s.url, "k", strings.Repeat("x", 1024))
	request(t, http.MethodPut, s.url+"/buckets/b/keys/k", strings.Repeat("x", 1025), http.StatusRequestEntityTooLarge)
	s.says("WARN.*KVD_COLOUR")
}

func TestSettingsThatTheClusterOverrulesAreWarnedOfOnce(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a", "--replicas", "2")
	b := serveNew(t, "b", "--join", a.peer, "--replicas", "1", "--partitions", "16")
	b.stop()
	for _, warning := range []string{`WARN.*--replicas.*setting=1 cluster=2`, `WARN.*--partitions.*setting=16 cluster=8`} {
		if found := regexp.MustCompile(warning).FindAllString(b.stderr.String(), -1); len(found) != 1 {
			t.Errorf("%d lines match %s:\n%s", len(found), warning, &b.stderr)
		}
	}
	// Neither a default that differs nor a setting that agrees is worth a word.
	a.stop()
	if a = serveIn(t, a.dir); strings.Contains(a.stderr.String(), "ignoring") {
		t.Errorf("it logged:\n%s", &a.stderr)
	}
}

func TestASignalWhileWaitingForAPeerExits0(t *testing.T) {
	t.Parallel()
	c := start(t, small, "serve", "--data", t.TempDir(), "--join", "127.0.0.1:0")
	c.says("waiting for a peer")
	c.stop()
}

func TestAFailedDiskExits1WithTheCauseInTheLog(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open directory cannot be renamed")
	}
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "data")
	c := start(t, small, "serve", "--data", dir, "--log-format", "json")
	c.says(`"msg":"serving"`)
	if err := os.Rename(dir, dir+"-unmounted"); err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(c.exits(exitFailed, "can no longer be made durable").stderr.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this line is not JSON: %s", line)
		}
	}
}

func TestACloseThatHangsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := make(chan error)
		defer close(stuck)
		if err := closeInTime(func() error { return <-stuck }); err == nil || !strings.Contains(err.Error(), "did not stop") {
			t.Errorf("a hanging close gave %v", err)
		}
		if err := closeInTime(func() error { return os.ErrPermission }); !errors.Is(err, os.ErrPermission) {
			t.Errorf("a failing close gave %v", err)
		}
	})
}
