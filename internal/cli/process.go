package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// A process is what a command sees of the world. Results go to stdout; progress,
// questions, logs and errors go to stderr.
type process struct {
	environ []string
	stdin   io.Reader
	stdout  *output
	stderr  io.Writer

	// understood is set once the command line and the settings have been read.
	// Every error before that is wrong usage.
	understood bool
	// unknownVariables are the KVD_ variables that mean nothing to kvd.
	unknownVariables []string
	// jsonLog, if set, also gets the last error, so that every line of stderr parses.
	jsonLog *slog.Logger
}

// An output remembers a failed write, so that a result that was cut short fails the command.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(data []byte) (int, error) {
	n, err := o.to.Write(data)
	if err != nil {
		o.err = err
	}
	return n, err
}

func (p *process) printf(format string, args ...any) { _, _ = fmt.Fprintf(p.stdout, format, args...) }

// notef writes a line to stderr, where a failure could be reported to nobody.
func (p *process) notef(format string, args ...any) {
	_, _ = fmt.Fprintf(p.stderr, format+"\n", args...)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

var errDeclined = errors.New("nothing was changed")

// confirm returns errDeclined unless the person at the terminal says yes.
func (p *process) confirm(ctx context.Context, question string) error {
	_, _ = fmt.Fprintf(p.stderr, "%s [y/N] ", question)
	// A read of the terminal cannot be interrupted, so after a signal it ends with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(p.stdin).ReadString('\n') // no answer is a no
		answers <- line
	}()
	select {
	case answer := <-answers:
		if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
			return nil
		}
	case <-ctx.Done():
		p.notef("")
	}
	return errDeclined
}
