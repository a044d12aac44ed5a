package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/base/outfile"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/screen"
)

// A bulk is what backup, restore, export and import share.
type bulk struct {
	target
	asJSON bool
	// piped says that standard output carries the data, and so nothing else.
	piped  bool
	counts backup.Counts
}

type savedKeys struct {
	Keys int64 `json:"keys"`
}

func (b *bulk) reportFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&b.asJSON, "json", false, "print the summary as JSON")
}

// checkReachable fails soon if no node answers at all, where the job itself would retry for long.
func (b *bulk) checkReachable(ctx context.Context, p *process) error {
	c, err := b.connect(p, min(b.retryFor, briefRetry))
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Props(ctx, client.Bucket{}); errors.Is(err, failover.ErrNoAnswer) {
		return err
	}
	return nil
}

func (b *bulk) run(ctx context.Context, p *process, c *client.Client, work func(*backup.Job) error) error {
	meter := newKeyMeter(p, isTerminal(p.stderr) && (!b.piped || !isTerminal(p.stdout.to)))
	defer meter.close()
	job := backup.New(c, meter)
	err := work(job)
	b.counts = job.Counts()
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func (b *bulk) save(ctx context.Context, p *process, c *client.Client, path, done string, write func(*backup.Job, io.Writer) error) error {
	b.piped = path == "-" || outfile.IsStdout(path)
	if b.piped && b.asJSON {
		return usagef("--json needs a FILE, since standard output has the data")
	}
	if err := b.checkReachable(ctx, p); err != nil {
		return err
	}
	if err := b.run(ctx, p, c, func(job *backup.Job) error {
		if b.piped {
			return write(job, p.stdout)
		}
		return outfile.Write(path, func(w io.Writer) error { return write(job, w) })
	}); err != nil {
		return err
	}
	return b.summarise(p, savedKeys{b.counts.Keys}, done+" "+screen.Count(b.counts.Keys, "key"))
}

func (b *bulk) load(ctx context.Context, p *process, c *client.Client, path, done string, read func(*backup.Job, io.ReadSeeker) error) error {
	return b.loadWith(ctx, p, c, done, func(job *backup.Job) error {
		return p.withInput(ctx, path, func(in io.Reader) error {
			return backup.Rereadable(in, func(file io.ReadSeeker) error { return read(job, file) })
		})
	})
}

func (b *bulk) loadWith(ctx context.Context, p *process, c *client.Client, done string, work func(*backup.Job) error) error {
	if err := b.checkReachable(ctx, p); err != nil {
		return err
	}
	err := b.run(ctx, p, c, work)
	tally := fmt.Sprintf("%s: %s written, %s unchanged", screen.Count(b.counts.Keys, "key"), humanize.Comma(b.counts.Written), humanize.Comma(b.counts.Unchanged))
	if b.counts.Expired > 0 {
		tally += ", " + humanize.Comma(b.counts.Expired) + " expired and skipped"
	}
	switch {
	case err == nil:
		return b.summarise(p, b.counts, done+" "+tally)
	case b.counts.Keys > 0:
		return fmt.Errorf("%w\nit got through %s; it is safe to run again", err, tally)
	}
	return err
}

// summarise prints its sentence to stderr, because the data may be going to stdout under another name.
func (b *bulk) summarise(p *process, document any, sentence string) error {
	if b.asJSON {
		return printLine(p, document)
	}
	p.notef("%s.", sentence)
	return nil
}
