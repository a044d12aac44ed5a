package cli

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/internal/cli/riak"
	"github.com/kvd/kvd/internal/cli/settings"
	"github.com/kvd/kvd/internal/node"
)

func importCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import BUCKET FILE",
		Short: "Load a bucket from JSON Lines, or buckets from Riak",
		Long: `Load a bucket from JSON Lines, as kvd export writes them; - is standard input.
The least that a line needs is {"key":"k","value":"v"}. Every line is checked
before anything is written.

kvd import --from-riak URL [BUCKET...] copies buckets, by default all of the
type, with their properties, from a server that speaks Riak's API. A pb:// URL
reads it over Protocol Buffers, which is exact. An http:// URL names each key that
it cannot copy.

Each key ends with exactly the values given. A key that matches is left alone, so
after an interruption, run it again.`,
		Example: `  kvd import users users.jsonl
  kvd export old | kvd import new -
  kvd import --from-riak pb://riak1:8087
  kvd import --from-riak pb://riak1:8087 --type carts eu us`,
	}
	var b bulk
	var from riak.Config
	var riakCA string
	limits := backup.Limits{MaxValueBytes: node.DefaultMaxValueBytes, MaxSiblingBytes: node.DefaultMaxSiblingBytes}
	flags := cmd.Flags()
	flags.Var((*settings.Size)(&limits.MaxValueBytes), "max-value-bytes", "the cluster's limit on the `SIZE` of a value, to check against")
	flags.IntVar(&limits.MaxSiblings, "max-siblings", node.DefaultMaxSiblings, "its limit of `N` siblings")
	flags.Var((*settings.Size)(&limits.MaxSiblingBytes), "max-sibling-bytes", "its limit on their `SIZE` together")
	b.talkToCluster(p, cmd, longRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if !flags.Changed("from-riak") {
			return b.load(ctx, p, c, args[1], "Imported", func(job *backup.Job, file io.ReadSeeker) error {
				return job.Import(ctx, b.bucket(args[0]), file, limits)
			})
		}
		trust, err := trusting(riakCA)
		if err != nil {
			return usagef("--riak-ca: %w", err)
		}
		from.TLS, from.RetryFor = trust, b.retryFor
		return importFromRiak(ctx, p, &b, c, from, args, limits)
	})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case !flags.Changed("from-riak"):
			return argsAsInUse(cmd, args)
		case slices.Contains(args, ""):
			return usagef("BUCKET is empty")
		}
		return nil
	}
	b.addBucketFlags(p, cmd, 1)
	flags.StringVar(&from.URL, "from-riak", "", "copy from the Riak node at this `URL`")
	flags.StringVar(&riakCA, "riak-ca", "", "the `FILE` of the CA that signed Riak's certificate (default: the system's)")
	flags.DurationVar(&from.ListTimeout, "riak-list-timeout", 0, "the `TIME` that Riak may take to list a bucket (default: Riak's own)")
	b.reportFlags(cmd)
	return cmd
}

func importFromRiak(ctx context.Context, p *process, b *bulk, c *client.Client, from riak.Config, buckets []string, limits backup.Limits) error {
	source, err := riak.At(from)
	switch {
	case err != nil:
		return usagef("--from-riak: %w", err)
	case from.ListTimeout != 0 && from.ListTimeout < time.Millisecond:
		return usagef("--riak-list-timeout must be at least 1ms")
	}
	defer source.Close()
	return b.loadWith(ctx, p, c, "Copied", func(job *backup.Job) error {
		return job.FromRiak(ctx, source, b.bucket("").Type, buckets, limits)
	})
}
