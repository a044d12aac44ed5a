// Package cli holds the commands of the kvd program: flags in, text out.
//
// Each command has a file of its own, and is listed in root.go.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/cli/settings"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
	// exitConflict lets a script tell a lost race from a failure, after which it may have won.
	exitConflict = 3
)

// Main runs the command that the process was given, and exits with its status.
func Main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore) // so that a second signal ends the process at once
	os.Exit(run(ctx, os.Args[1:], os.Environ(), os.Stdin, os.Stdout, os.Stderr))
}

// run is the whole program. It returns the exit status; ctx ends on a signal to stop.
func run(ctx context.Context, args, environ []string, stdin io.Reader, stdout, stderr io.Writer) int {
	p := &process{environ: environ, stdin: stdin, stdout: &output{to: stdout}, stderr: stderr}
	root := rootCommand(p)
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = p.stdout.err
	}
	if err == nil {
		return exitDone
	}
	_, misused := errors.AsType[usageError](err)
	if misused || !p.understood || errors.Is(err, kvd.ErrConfig) {
		if file := settings.DescribeFile(cmd.Flags()); file != "" {
			err = fmt.Errorf("%w\n%s", err, file)
		}
		p.notef("kvd: %s\nRun '%s --help' for usage.", errorText(err), cmd.CommandPath())
		return exitUsage
	}
	if p.jsonLog != nil {
		p.jsonLog.Error("stopped", "err", err)
	} else {
		p.notef("kvd: %s", errorText(err))
	}
	if errors.Is(err, client.ErrConflict) {
		return exitConflict
	}
	return exitFailed
}

// A usageError is a mistake in the command line or the settings that a command itself finds.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// secretPattern finds a token that was typed in the wrong place, which an error would repeat.
var secretPattern = regexp.MustCompile(`kvd_[A-Z2-7]{26,}`)

// errorText keeps joined errors on their own lines, indented so that none can pass for other output.
func errorText(err error) string {
	lines := strings.FieldsFunc(secretPattern.ReplaceAllString(err.Error(), "(a token)"), func(r rune) bool { return r == '\n' })
	for i, line := range lines {
		lines[i] = screen.Text(strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n  ")
}
