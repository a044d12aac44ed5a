//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/workload"
)

// crashed matches what the Go runtime prints as it ends a process.
var crashed = regexp.MustCompile(`(?m)^(panic: |fatal error: |unexpected fault address|SIG[A-Z]+: )`)

// A node is a data directory, its addresses, and the process that serves it, if any.
type node struct {
	workload.Client
	t *testing.T

	name, dir, logFile string
	// peer is where the node listens for others, and advertised where they dial.
	peer, advertised string
	flags, env       []string
	user             *syscall.Credential

	cmd    *exec.Cmd
	exited chan struct{}
	// logStart is where the latest process's lines begin.
	logStart int
}

// launch starts the process, with further flags for this time only.
func (n *node) launch(flags ...string) {
	n.t.Helper()
	log, err := os.OpenFile(n.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(n.t, err)
	defer func() { _ = log.Close() }()
	n.logStart = len(n.wholeLog())
	cmd := child(binary, slices.Concat([]string{
		"serve", "--data", n.dir, "--name", n.name,
		"--http", strings.TrimPrefix(n.URL, "http://"), "--peer", n.peer, "--advertise", n.advertised,
	}, n.flags, flags)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Credential = log, log, n.user
	cmd.Env = append(cmd.Env, n.env...)
	spawn(n.t, cmd)
	exited := make(chan struct{})
	n.cmd, n.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the status is in cmd.ProcessState
	}()
}

// start launches the nodes together, and waits until they serve.
func start(nodes ...*node) {
	for _, n := range nodes {
		n.launch()
	}
	for _, n := range nodes {
		n.awaitReady()
	}
}

func (n *node) awaitReady() {
	n.t.Helper()
	eventually(n.t, func() error {
		if !n.running() {
			n.t.Fatalf("%s ended with %v:\n%s", n.name, n.cmd.ProcessState, n.log())
		}
		// Not /readyz, which also waits for other members, and those may be started next.
		r, err := n.Do(n.t.Context(), http.MethodGet, "/props", "", workload.Options{})
		return errors.Join(err, unless(r.OK(), "%s is not ready: %v", n.name, r))
	})
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.cmd != nil
	}
}

// signal does nothing to a process that has ended.
func (n *node) signal(s syscall.Signal) {
	if n.running() {
		_ = n.cmd.Process.Signal(s)
	}
}

// kill is kill -9 for all the nodes at once.
func kill(nodes ...*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range nodes {
		if n.cmd != nil {
			<-n.exited
		}
	}
}

// awaitExit returns the exit status.
func (n *node) awaitExit() int {
	n.t.Helper()
	select {
	case <-n.exited:
	case <-time.After(patience):
		n.t.Fatalf("%s has not exited after %v", n.name, patience)
	}
	return n.cmd.ProcessState.ExitCode()
}

// wantExit waits for the process to end with the status, and with the phrase in its last line.
func (n *node) wantExit(status int, phrase string) {
	n.t.Helper()
	if got := n.awaitExit(); got != status || !strings.Contains(lastLines(n.log(), 1), phrase) {
		n.t.Fatalf("%s ended with %v, want status %d and %q:\n%.3000s", n.name, n.cmd.ProcessState, status, phrase, n.log())
	}
}

func (n *node) wholeLog() string {
	data, _ := os.ReadFile(n.logFile) // a node that never ran has none
	return string(data)
}

// log returns what the latest process has printed.
func (n *node) log() string { return n.wholeLog()[n.logStart:] }

func lastLines(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// await waits until check finds nothing wrong with the node's status.
func (n *node) await(check func(admin.Status) error) {
	n.t.Helper()
	eventually(n.t, func() error {
		if !n.running() {
			n.t.Fatalf("%s ended with %v", n.name, n.cmd.ProcessState)
		}
		status, err := n.Status(n.t.Context())
		if err == nil {
			err = check(status)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
		return nil
	})
}

func (n *node) status() admin.Status {
	n.t.Helper()
	status, err := n.Status(n.t.Context())
	must(n.t, err)
	return status
}

// runKvd runs a command to its end, and returns its output and exit status.
func runKvd(t *testing.T, args ...string) (string, int) {
	t.Helper()
	var out strings.Builder
	cmd := child(binary, args...)
	cmd.Stdout, cmd.Stderr = &out, &out
	spawn(t, cmd)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	_ = cmd.Wait() // the status says how it went
	return out.String(), cmd.ProcessState.ExitCode()
}

// command runs an operator's command against the node, which must succeed.
func (n *node) command(args ...string) {
	n.t.Helper()
	if out, status := runKvd(n.t, append(args, "--url", n.URL)...); status != 0 {
		n.t.Fatalf("kvd %s ended with status %d:\n%s", strings.Join(args, " "), status, out)
	}
}

// discardData keeps a long run from piling up the directories of nodes that have left.
func (n *node) discardData() { must(n.t, os.RemoveAll(n.dir)) }
