package cli

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// serveLimited runs a node as a process that may open 256 files.
func serveLimited(t *testing.T) (c *command, cmd *exec.Cmd, url, peer string) {
	self, err := os.Executable()
	must(t, err)
	c = &command{t: t, done: make(chan struct{})}
	cmd = exec.CommandContext(t.Context(), "/bin/sh", "-c", `ulimit -n 256 && ulimit -c 0 && exec "$0" "$@"`,
		self, "serve", "--data", t.TempDir())
	cmd.Env, cmd.Stderr = append([]string{asKvd}, small...), &c.stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())
	go func() {
		defer close(c.done)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() { <-c.done })
	found := c.says(`url=(\S+) peer=(\S+)`)
	return c, cmd, found[0], found[1]
}

func TestIdleConnectionsLeaveANodeItsDescriptorsAndItsClients(t *testing.T) {
	t.Parallel()
	c, cmd, url, peer := serveLimited(t)
	for _, addr := range []string{strings.TrimPrefix(url, "http://"), peer} {
		for range 300 {
			conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
			must(t, err)
			t.Cleanup(func() { _ = conn.Close() })
		}
	}
	for i := range 24 {
		var batch sync.WaitGroup
		for j := range 8 {
			batch.Go(func() { put(t, url, fmt.Sprint(i, "-", j), strings.Repeat("v", 1900)) })
		}
		batch.Wait()
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
		if must(t, err); len(open) > 224 {
			t.Fatalf("%d of 256 descriptors are in use", len(open))
		}
	}
	if logged := c.stderr.String(); strings.Contains(logged, "too many open files") {
		t.Error(logged)
	}
}

func TestMoreBusyClientsThanPlacesTakeTurns(t *testing.T) {
	t.Parallel()
	_, _, url, _ := serveLimited(t)
	const clients = 200
	var answered, all sync.WaitGroup
	answered.Add(clients)
	done := make(chan struct{})
	for range clients {
		all.Go(func() {
			client, first := &http.Client{Transport: &http.Transport{}, Timeout: time.Minute}, sync.OnceFunc(answered.Done)
			defer client.CloseIdleConnections()
			defer first()
			for {
				response, err := client.Get(url + "/ping")
				if err != nil {
					t.Error(err)
					return
				}
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
				first()
				select {
				case <-done:
					return
				case <-time.After(50 * time.Millisecond):
				}
			}
		})
	}
	answered.Wait()
	close(done)
	all.Wait()
}

func TestANodeOutlivesAHangUpAndACrashIsNoBadSetting(t *testing.T) {
	t.Parallel()
	c, cmd, url, _ := serveLimited(t)
	must(t, cmd.Process.Signal(syscall.SIGHUP))
	put(t, url, "k", "after the hang-up")
	// Go ends on this signal as it does on a panic.
	must(t, cmd.Process.Signal(syscall.SIGQUIT))
	<-c.done
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); !status.Signaled() || status.Signal() != syscall.SIGABRT {
		t.Errorf("it ended with %v, want SIGABRT", cmd.ProcessState)
	}
}
