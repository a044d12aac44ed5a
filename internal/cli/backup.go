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
