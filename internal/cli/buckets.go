package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/service/auth"
)

func bucketsCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "buckets",
		Short: "Show how many keys and bytes each bucket holds",
		Long: `Show how many keys and bytes each bucket holds, across the cluster, the largest first.

The figures are those of one copy, before compression. A value that has expired
counts until a sweep forgets it. You see only the buckets that your token may read.

If the output is no terminal, it has only the names of the buckets of --type that
hold a value, one on each line. --json has the same buckets, with their figures.
--order and --limit are for that list of names, in which shorter ones come first.`,
		Example: `  kvd buckets
  kvd buckets --type carts --long | head
  kvd buckets --all --json`,
	}
	var t target
	var e extent
	var asJSON, long, all bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, _ []string) error {
		typed, table := cmd.Flags().Changed("type"), !asJSON && (long || all || isTerminal(p.stdout.to))
		ordered := cmd.Flags().Changed("order") || cmd.Flags().Changed("limit")
		switch err := e.check(cmd); {
		case err != nil:
			return err
		case ordered && (asJSON || long || all):
			return usagef("--order and --limit list only names; leave out --long, --all and --json")
		case all && typed:
			return usagef("--all shows every type; leave out --type")
		case ordered || !table && !asJSON:
			names := c.QueryBuckets(ctx, client.BucketQuery{Type: t.bucketType, Descending: e.descending(), Limit: e.limit})
			return printList(p, false, names, func(b client.Bucket) listed { return listed{Bucket: api.Bytes(b.Name)} })
		case !table && !all:
			counts, err := t.countBuckets(ctx, t.bucketType)
			return printBucketsWithValues(ctx, p, c, t.bucketType, counts, err)
		case !typed:
			t.bucketType = ""
		}
		counts, err := t.countBuckets(ctx, t.bucketType)
		if err != nil {
			return err
		}
		if table {
			p.printf("%s", describeBuckets(counts))
		} else if err := printBucketLines(p, counts.Buckets); err != nil {
			return err
		}
		warnIfUnsure(p, counts)
		return incomplete(counts)
	})
	t.addBucketFlags(p, cmd, 0)
	cmd.Flags().Lookup("type").Usage = "only the buckets of this `TYPE`; without it, the table has every type's"
	e.addFlags(cmd)
	cmd.Flags().BoolVar(&long, "long", false, "print the table even if the output is no terminal")
	cmd.Flags().BoolVar(&asJSON, "json", false, listAsJSON)
	cmd.Flags().BoolVar(&all, "all", false, "include every type, and buckets with only deleted or expired keys, as the table does")
	return cmd
}

func (t *target) countBuckets(ctx context.Context, bucketType string) (api.BucketCounts, error) {
	node, err := remote.Among(t.cluster.URLs, accessOf(t.cluster))
	if err != nil {
		return api.BucketCounts{}, err
	}
	defer node.Close()
	backoff := tasks.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
	for deadline := time.Now().Add(t.retryFor); ; {
		counts, err := node.Buckets(ctx, bucketType, "")
		failed, ok := errors.AsType[remote.Error](err)
		mayPass := ok && (failed.Status == 0 || failover.Transient(failed.Status))
		if pause := backoff.Next(); !mayPass || time.Until(deadline) < pause || !tasks.Sleep(ctx, pause, nil) {
			return counts, err
		}
	}
}

func incomplete(counts api.BucketCounts) error {
	if counts.MissingPartitions == 0 {
		return nil
	}
	return fmt.Errorf("the counts leave out %d of %s, whose owners are down or still counting; see kvd status",
		counts.MissingPartitions, screen.Count(counts.Partitions, "partition"))
}

func warnIfUnsure(p *process, counts api.BucketCounts) {
	if counts.UnsurePartitions > 0 {
		p.notef("Warning: the counts of %d of %s come from an owner that may lack some writes; see kvd status.",
			counts.UnsurePartitions, screen.Count(counts.Partitions, "partition"))
	}
}

// A bucketLine has no figures if they cannot be had.
type bucketLine struct {
	Bucket api.Bytes `json:"bucket"`
	Type   api.Bytes `json:"type"`
	*api.Count
}

func printBucketLines(p *process, buckets []api.BucketCount) error {
	for _, b := range buckets {
		if err := printLine(p, bucketLine{b.Bucket, b.Type, &b.Count}); err != nil {
			return err
		}
	}
	return nil
}

// printBucketsWithValues prints a line for exactly those buckets that a listing has. The counts usually
// tell which they are. If they are not sure, or all of a bucket's keys may have expired, the listing decides.
func printBucketsWithValues(ctx context.Context, p *process, c *client.Client, bucketType string, counts api.BucketCounts, failure error) error {
	failure = cmp.Or(failure, incomplete(counts))
	withKeys := slices.DeleteFunc(counts.Buckets, func(b api.BucketCount) bool { return b.Keys == 0 })
	mayHaveExpired := slices.ContainsFunc(withKeys, func(b api.BucketCount) bool { return b.Expiring == b.Keys })
	if failure == nil && counts.UnsurePartitions == 0 && !mayHaveExpired {
		return printBucketLines(p, withKeys)
	}
	figures := map[api.Bytes]*api.Count{}
	for _, b := range withKeys {
		if failure == nil {
			figures[b.Bucket] = &b.Count
		}
	}
	for b, err := range c.Buckets(ctx, bucketType) {
		if name := api.Bytes(b.Name); err == nil {
			err = printLine(p, bucketLine{name, api.Bytes(bucketType), figures[name]})
		}
		if err != nil {
			return err
		}
	}
	if failure != nil {
		p.notef("Warning: the buckets have no figures: %s", screen.Text(failure.Error()))
		return nil
	}
	warnIfUnsure(p, counts)
	return nil
}

func describeBuckets(counts api.BucketCounts) string {
	if len(counts.Buckets) == 0 {
		return "No bucket holds anything.\n"
	}
	rows := [][]string{{"BUCKET", "KEYS", "BYTES", "EXPIRING", "TOMBSTONES"}}
	for _, b := range slices.SortedStableFunc(slices.Values(counts.Buckets), func(a, b api.BucketCount) int { return cmp.Compare(b.Bytes, a.Bytes) }) {
		rows = append(rows, []string{
			bucketName(b.Type, b.Bucket), humanize.Comma(b.Keys), screen.Bytes(b.Bytes), humanize.Comma(b.Expiring), humanize.Comma(b.Tombstones),
		})
	}
	total := counts.Total
	return screen.Table(rows) + fmt.Sprintf("In all: %s, %s, %s. The cluster keeps %s of that.\n",
		screen.Count(total.Buckets, "bucket"), screen.Count(total.Keys, "key"), screen.Bytes(total.Bytes), screen.Count(counts.Replicas, "copy"))
}

// bucketName writes a bucket as a token's scope does.
func bucketName(bucketType, bucket api.Bytes) string {
	return formatScope(auth.Grant{Type: string(bucketType), Bucket: string(bucket)})
}
