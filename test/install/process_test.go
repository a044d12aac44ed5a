package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	module = "github.com/kvd/kvd"
	// root is the module's directory, seen from this package's.
	root = "../.."
	// patience only ends a test that would hang.
	patience = 2 * time.Minute
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

// A shell runs commands in a directory, with variables added to those of this process.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), args[0], args[1:]...)
	cmd.Dir = s.dir
	inherited := slices.DeleteFunc(cmd.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "KVD_") })
	cmd.Env = slices.Concat(inherited, s.env)
	return cmd
}

// try returns a command's standard output, or an error with all that it said.
func (s shell) try(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%q: %w\n%s%s", args, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}

func (s shell) run(args ...string) string {
	s.t.Helper()
	stdout, err := s.try(args...)
	must(s.t, err)
	return stdout
}

// A process runs until its test ends, at the latest.
type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func (s shell) start(args ...string) *process {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.t.TempDir(), "log"))
	must(s.t, err)
	p := &process{s.t, s.command(args...), log.Name(), make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	must(s.t, p.cmd.Start())
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // exits reads the status
		_ = log.Close()
	}()
	s.t.Cleanup(func() { <-p.ended })
	return p
}

// says waits for output that matches, and returns the match.
func (p *process) says(pattern string) string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	for deadline, over := time.After(patience), false; ; {
		if match := re.FindString(read(p.t, p.log)); match != "" {
			return match
		}
		if over {
			p.t.Fatalf("%q did not say %q:\n%s", p.cmd.Args, pattern, read(p.t, p.log))
		}
		select {
		case <-p.ended:
			over = true
		case <-deadline:
			over = true
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p *process) exits(status int) {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%q does not end:\n%s", p.cmd.Args, read(p.t, p.log))
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Fatalf("%q: exit status %d, want %d:\n%s", p.cmd.Args, got, status, read(p.t, p.log))
	}
}
