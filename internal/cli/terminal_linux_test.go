package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// openPseudoTerminal returns the person's end and the program's.
func openPseudoTerminal(t *testing.T) (person, program *os.File) {
	person, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = person.Close() })
	must(t, unix.IoctlSetPointerInt(int(person.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(person.Fd()), unix.TIOCGPTN)
	must(t, err)
	program, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	return person, program
}

// atTerminal runs a command with a terminal as its standard input and, unless that is kept, its standard error.
func (s server) atTerminal(typed string, keepStderr bool, args ...string) *command {
	person, program := openPseudoTerminal(s.t)
	_, err := person.WriteString(typed)
	must(s.t, err)
	c := &command{t: s.t, args: args, done: make(chan struct{})}
	stderr := io.Writer(program)
	if keepStderr {
		stderr = &c.stderr
	}
	go func() {
		defer close(c.done)
		_, _ = io.Copy(&c.stderr, person) // until the program's end is closed
	}()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	c.status = run(ctx, args, []string{"KVD_URL=" + s.url}, program, &c.stdout, stderr)
	must(s.t, program.Close())
	return c
}

func TestOnATerminalARestoreAsksFirst(t *testing.T) {
	t.Parallel()
	s, file := backedUp(t)
	s.atTerminal("n\n", false, "restore", file).exits(exitFailed, "would overwrite 1 key, create 1,", "Go ahead? [y/N]", "nothing was changed")
	s.kvd("get", "users", "ada").prints("now")
	s.atTerminal("y\n", false, "restore", file).exits(exitDone, "Go ahead?", "2 written")
	s.kvd("get", "users", "ada").prints("then")

	// Each of these would fail if it asked, as the answer is no.
	s.atTerminal("n\n", false, "restore", file).exits(exitDone, "0 written")
	for flag, keepStderr := range map[string]bool{"--yes": false, "--json": false, "--bucket=users": true} {
		s.kvd("put", "users", "ada", "now").prints("")
		s.atTerminal("n\n", keepStderr, "restore", file, flag).exits(exitDone)
		s.kvd("get", "users", "ada").prints("then")
	}
}

func TestOnATerminalADropAsksFirst(t *testing.T) {
	t.Parallel()
	s := serveNew(t, "a")
	s.kvd("put", "b", "k", "v").prints("")
	s.atTerminal("n\n", false, "drop", "b").exits(exitFailed, `Drop the bucket "b", with 1 key`, "nothing was changed")
	s.kvd("keys", "b").prints("k\n")
	s.atTerminal("y\n", false, "drop", "b").exits(exitDone, "This cannot be undone", "Dropped")
	s.kvd("keys", "b").prints("")

	s.kvd("put", "b", "k", "v").prints("")
	s.atTerminal("n\n", false, "drop", "b", "--yes").exits(exitDone, "Dropped")
}
