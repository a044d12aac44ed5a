package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

func backupCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save all keys and bucket settings of a running cluster",
		Long: `Save all keys, bucket types and settings of a running cluster to FILE; - is standard output.

FILE appears only once it is whole. It is no snapshot: each key is as it was at
some moment during the backup. A token must be able to read everything.`,
		Example: `  kvd backup monday.kvd
  kvd backup - | gzip > monday.kvd.gz`,
	}
	var b bulk
	b.talkToCluster(p, cmd, longRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if err := checkReadsAll(ctx, b.cluster); err != nil {
			return err
		}
		return b.save(ctx, p, c, args[0], "Backed up", func(job *backup.Job, w io.Writer) error { return job.Backup(ctx, w) })
	})
	b.reportFlags(cmd)
	return cmd
}

// checkReadsAll refuses a token that may read only some buckets. Listings silently leave the
// others out, so the backup would look whole. The test is to read the status, which needs --read '*'.
func checkReadsAll(ctx context.Context, cfg client.Config) error {
	if cfg.Token == "" && !strings.Contains(strings.Join(cfg.URLs, ""), "@") { // a URL's password is a token too
		return nil
	}
	var last error
	for _, url := range cfg.URLs {
		node, err := remote.At(url, accessOf(cfg))
		if err != nil {
			return err
		}
		_, last = node.Status(ctx)
		node.Close()
		if failed, ok := errors.AsType[remote.Error](last); ok && failed.Status == http.StatusForbidden {
			return fmt.Errorf("a backup needs a token made with --read '*': %w", last)
		} else if last == nil {
			break
		}
	}
	return last
}

func restoreCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Write a backup into a running cluster of any size",
		Long: `Write a backup into a running cluster of any size; - is standard input.

Each key in the file ends with exactly the file's values, even if it was changed
or deleted since. A key that matches, is not in the file, or has only expired values
there, is left alone. A cut or damaged file is refused before anything is written.
After an interruption, run it again.`,
		Example: `  kvd restore monday.kvd
  gunzip < monday.kvd.gz | kvd restore -
  kvd restore --check monday.kvd`,
	}
	var b bulk
	var check bool
	b.talkToCluster(p, cmd, longRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if !check {
			return b.load(ctx, p, c, args[0], "Restored", func(job *backup.Job, file io.ReadSeeker) error { return job.Restore(ctx, file) })
		}
		var keys int64
		if err := b.run(ctx, p, c, func(job *backup.Job) error {
			return p.withInput(ctx, args[0], func(in io.Reader) (err error) {
				keys, err = job.Verify(ctx, in)
				return err
			})
		}); err != nil {
			return err
		}
		return b.summarise(p, savedKeys{keys}, "The backup is whole, and holds "+screen.Count(keys, "key"))
	})
	cmd.Flags().BoolVar(&check, "check", false, "only check that the file is whole; this needs no cluster")
	b.reportFlags(cmd)
	return cmd
}

func exportCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export BUCKET [FILE]",
		Short: "Write a bucket's keys as JSON Lines",
		Long: `Write a bucket's keys as JSON Lines, to standard output or to FILE.

Each line has a key, its values and their metadata. Text stays readable; other
bytes are written as {"base64":"..."}.`,
		Example: `  kvd export users users.jsonl
  kvd export users | jq -r .key`,
	}
	var b bulk
	b.talkToCluster(p, cmd, longRetry, func(ctx context.Context, c *client.Client, args []string) error {
		return b.save(ctx, p, c, append(args, "-")[1], "Exported", func(job *backup.Job, w io.Writer) error { return job.Export(ctx, b.bucket(args[0]), w) })
	})
	b.addBucketFlags(p, cmd, 1)
	b.reportFlags(cmd)
	return cmd
}
