package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/object"
)

// maxShownProps is how many changes of properties a preview lists. The rest are only counted.
const maxShownProps = 20

type restore struct {
	bulk
	selection          backup.Selection
	check, dryRun, yes bool
}

func restoreCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Write a backup, or a part of it, into a running cluster of any size",
		Long: `Write a backup into a running cluster of any size; - is standard input.
--type, --bucket and --key choose a part of it.

Each key in the file ends with exactly the file's values, even if it was changed
or deleted since. A key that matches, is not in the file, or has only expired values
there, is left alone. A cut or damaged file is refused before anything is written.
After an interruption, run it again.

On a terminal it says how many keys it would overwrite, and asks.`,
		Example: `  kvd restore monday.kvd
  kvd restore monday.kvd --bucket users --into users-monday
  kvd restore monday.kvd --type carts --bucket eu --key ada --dry-run
  gunzip < monday.kvd.gz | kvd restore -
  kvd restore --check monday.kvd`,
	}
	var r restore
	r.talkToCluster(p, cmd, longRetry, func(ctx context.Context, c *client.Client, args []string) error {
		switch err := r.completeSelection(cmd); {
		case err != nil:
			return err
		case r.check:
			return r.verify(ctx, p, c, args[0])
		}
		return r.write(ctx, p, c, args[0])
	})
	flags := cmd.Flags()
	flags.StringVar(&r.bucketType, "type", "", "only the buckets of this `TYPE` (default: all; with --bucket, the default type)")
	flags.StringArrayVar(&r.selection.Buckets, "bucket", nil, "only this `BUCKET`; may be repeated")
	flags.StringArrayVar(&r.selection.Keys, "key", nil, "only this `KEY` of the bucket; may be repeated")
	flags.StringVar(&r.selection.Into, "into", "", "write to this `BUCKET` instead, of the same type")
	flags.BoolVar(&r.dryRun, "dry-run", false, "only say what would change")
	flags.BoolVarP(&r.yes, "yes", "y", false, "do not ask, even on a terminal")
	flags.BoolVar(&r.check, "check", false, "only check that the file is whole; this needs no cluster")
	r.reportFlags(cmd)
	return cmd
}

// completeSelection refuses an empty name: that is most likely an unset shell variable, and must not widen the restore.
func (r *restore) completeSelection(cmd *cobra.Command) error {
	s := &r.selection
	switch renamed := cmd.Flags().Changed("into"); {
	case slices.Contains(s.Buckets, ""):
		return usagef("--bucket is empty")
	case slices.Contains(s.Keys, ""):
		return usagef("--key is empty")
	case renamed && s.Into == "":
		return usagef("--into is empty")
	case len(s.Into) > object.MaxBucketBytes:
		return usagef("--into has %d bytes, and a bucket's name may have %d", len(s.Into), object.MaxBucketBytes)
	case (renamed || len(s.Keys) > 0) && len(s.Buckets) != 1:
		return usagef("--key and --into need exactly one --bucket")
	case r.check && (r.dryRun || renamed):
		return usagef("--check reads only the file, so it takes neither --dry-run nor --into")
	}
	if r.bucketType != "" || len(s.Buckets) > 0 {
		s.Type = new(r.bucket("").Type)
	}
	return nil
}

func (r *restore) verify(ctx context.Context, p *process, c *client.Client, path string) error {
	var keys int64
	if err := r.run(ctx, p, c, func(job *backup.Job) error {
		return p.withInput(ctx, path, func(in io.Reader) (err error) {
			keys, err = job.Verify(ctx, in, r.selection)
			return err
		})
	}); err != nil {
		return err
	}
	holds := "holds "
	if r.selection.Type != nil {
		holds = "the chosen part holds "
	}
	return r.summarise(p, savedKeys{keys}, "The backup is whole, and "+holds+screen.Count(keys, "key"))
}

var errDryRun = errors.New("this was a dry run")

func (r *restore) write(ctx context.Context, p *process, c *client.Client, path string) error {
	options := backup.RestoreOptions{Selection: r.selection}
	var preview backup.Preview
	switch {
	case r.dryRun:
		options.Review = func(found backup.Preview) error {
			preview = found
			return errDryRun
		}
	// A script that was started from a terminal inherits it. One that wants JSON, or
	// keeps the messages for itself, must not wait for an answer that nobody will give.
	case !r.yes && !r.asJSON && path != "-" && isTerminal(p.stdin) && isTerminal(p.stderr):
		options.Review = func(found backup.Preview) error {
			if found.Create+found.Overwrite == 0 && len(found.Props) == 0 {
				return nil
			}
			p.notef("%s", describePreview(found))
			return p.confirm(ctx, "Go ahead?")
		}
	}
	err := r.load(ctx, p, c, path, "Restored", func(job *backup.Job, file io.ReadSeeker) error { return job.Restore(ctx, file, options) })
	switch {
	case !errors.Is(err, errDryRun):
		return err
	case r.asJSON:
		return printLine(p, preview)
	}
	p.printf("%s\nThis was a dry run: nothing has changed.\n", describePreview(preview))
	return nil
}

func describePreview(v backup.Preview) string {
	keys := fmt.Sprintf("The restore would overwrite %s, create %s, and leave %s unchanged",
		screen.Count(v.Overwrite, "key"), humanize.Comma(v.Create), humanize.Comma(v.Unchanged))
	if v.Expired > 0 {
		keys += ", besides " + humanize.Comma(v.Expired) + " expired and skipped"
	}
	lines := []string{keys + "."}
	for _, change := range v.Props[:min(len(v.Props), maxShownProps)] {
		lines = append(lines, screen.Text(describePropsChange(change)))
	}
	if more := len(v.Props) - maxShownProps; more > 0 {
		lines = append(lines, fmt.Sprintf("It would change the properties of %s more; --dry-run --json lists them.", humanize.Comma(int64(more))))
	}
	return strings.Join(lines, "\n")
}

func describePropsChange(c backup.PropsChange) string {
	scope := client.Bucket{Type: string(c.Type), Name: string(c.Bucket)}
	set, _ := json.Marshal(c.Set) // it came from JSON
	switch {
	case c.Reset:
		return fmt.Sprintf("It would reset the properties of %s.", scope)
	case c.Create:
		return fmt.Sprintf("It would create the %s with %s.", scope, set)
	}
	return fmt.Sprintf("It would set %s on %s.", set, scope)
}
