package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/service/auth"
)

const (
	// countPatience is how long a drop waits for each node to count what it removes. It goes on without the count.
	countPatience = 3 * time.Second
	// dropRetry outlasts a first try that times out.
	dropRetry = 10 * time.Second
)

// A removal holds the flags of a command that removes many keys.
type removal struct{ yes, dryRun bool }

func (r *removal) define(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only show how much would be removed")
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask, even on a terminal")
}

func (r removal) asks(p *process) bool { return !r.yes && !r.dryRun && isTerminal(p.stdin) }

func dropCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drop [BUCKET]",
		Short: "Remove every key of a bucket, or of a type",
		Long: `Remove every key of a bucket, or with --all those of all buckets of a type.

It takes effect at once, whatever the size, and the nodes free the space afterwards.
Properties stay, and the bucket can be written again. On a terminal, it asks first.
It needs the admin right, and most members running.`,
		Example: `  kvd drop demo
  kvd drop demo --dry-run
  kvd drop --type sessions --all --yes`,
	}
	var t target
	var r removal
	var all bool
	t.talkToCluster(p, cmd, dropRetry, func(ctx context.Context, c *client.Client, args []string) error {
		bucket := t.bucket(append(args, "")[0])
		switch {
		case all == (bucket.Name != ""):
			return usagef("name a BUCKET, or give --type and --all")
		case bucket == client.Bucket{}:
			return usagef("--all needs a --type; the buckets of the default type are dropped one by one")
		}
		if !cmd.Flags().Changed("type") {
			if err := t.refuseScope(ctx, bucket); err != nil {
				return err
			}
		}
		return p.drop(ctx, c, &t, bucket, r)
	})
	t.addBucketFlags(p, cmd, 1)
	cmd.Flags().BoolVar(&all, "all", false, "drop all the buckets of --type")
	r.define(cmd)
	return cmd
}

func (p *process) drop(ctx context.Context, c *client.Client, t *target, bucket client.Bucket, r removal) error {
	// This also finds a type that does not exist, and a cluster that is out of reach, before any question.
	if _, err := c.Props(ctx, bucket); err != nil {
		return err
	}
	what := describeBucket(bucket)
	counts, err := t.count(ctx, bucket)
	switch {
	case err != nil && r.dryRun:
		return fmt.Errorf("cannot count what %s holds: %w", what, err)
	case err != nil:
		p.notef("Cannot count what %s holds: %s", what, screen.Text(err.Error()))
	case r.dryRun:
		p.printf("Would drop %s, with %s.\n", what, describeCounts(counts, bucket))
		return nil
	default:
		what += ", with " + describeCounts(counts, bucket)
	}
	if r.asks(p) {
		if err := p.confirm(ctx, fmt.Sprintf("Drop %s? This cannot be undone.", what)); err != nil {
			return err
		}
	}
	if bucket.Name == "" {
		err = c.DropType(ctx, bucket.Type)
	} else {
		err = c.Drop(ctx, bucket)
	}
	if err == nil {
		p.printf("Dropped %s.\n", what)
	}
	return err
}

// refuseScope catches a name that was copied from the table of kvd buckets, such as TYPE/BUCKET.
// To drop the empty bucket of that very name would report success, and leave the keys that were meant.
func (t *target) refuseScope(ctx context.Context, named client.Bucket) error {
	meant, ok := bucketOfScope(named.Name)
	if !ok || meant == named {
		return nil
	}
	hasKeys := func(b client.Bucket) bool {
		counts, err := t.count(ctx, b)
		return err == nil && counts.Total.Keys > 0
	}
	if !hasKeys(meant) || hasKeys(named) {
		return nil
	}
	which := "--all"
	if meant.Name != "" {
		which = shellWord(meant.Name)
	}
	return usagef("%s has no keys, so nothing was dropped; for %s, run: kvd drop %s --type %s",
		describeBucket(named), describeBucket(meant), which, shellWord(cmp.Or(meant.Type, auth.DefaultType)))
}

// bucketOfScope returns the bucket, or the named type, that a scope stands for.
func bucketOfScope(scope string) (client.Bucket, bool) {
	grant, err := parseScope(scope)
	bucket := client.Bucket{Type: grant.Type, Name: grant.Bucket}
	if bucket.Type == auth.DefaultType {
		bucket.Type = ""
	}
	return bucket, err == nil && bucket != client.Bucket{}
}

// count asks one node after another what a bucket or a type holds.
func (t *target) count(ctx context.Context, bucket client.Bucket) (counts api.BucketCounts, err error) {
	for _, url := range t.cluster.URLs {
		var node *remote.Node
		if node, err = remote.At(url, accessOf(t.cluster)); err != nil {
			break
		}
		limited, cancel := context.WithTimeout(ctx, countPatience)
		counts, err = node.Buckets(limited, cmp.Or(bucket.Type, "default"), bucket.Name)
		cancel()
		node.Close()
		if err == nil {
			break
		}
	}
	return counts, err
}

func describeBucket(b client.Bucket) string {
	switch {
	case b.Name == "":
		return fmt.Sprintf("all buckets of the type %q", b.Type)
	case b.Type == "":
		return fmt.Sprintf("the bucket %q", b.Name)
	}
	return fmt.Sprintf("the bucket %q of the type %q", b.Name, b.Type)
}

func describeCounts(counts api.BucketCounts, of client.Bucket) string {
	text := screen.Count(counts.Total.Keys, "key") + " and " + screen.Bytes(counts.Total.Bytes)
	if of.Name == "" {
		text += " in " + screen.Count(counts.Total.Buckets, "bucket")
	}
	if counts.MissingPartitions+counts.UnsurePartitions > 0 {
		return "at least " + text
	}
	return text
}
