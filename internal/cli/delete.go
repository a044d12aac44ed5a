package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/screen"
)

const (
	// A delete by prefix has deleteBatches requests under way, each for deleteBatch keys.
	deleteBatches = 4
	deleteBatch   = 500
)

func deleteCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete BUCKET [KEY]",
		Short: "Delete a key, or all those with a prefix",
		Long: `Delete a key, with all its siblings. It fails if the key holds no value.

With --if-match the test and the delete are one atomic step. If the condition does
not hold, nothing changes and the exit status is 3.

With --prefix it lists the keys and deletes them in batches, so a key that is written
meanwhile may stay. On a terminal, it asks first. For a whole bucket, use kvd drop.`,
		Example: `  kvd delete demo greeting
  kvd delete leases backup --if-match "$etag"
  kvd delete photos --prefix 2019/`,
	}
	var t target
	var ifMatch etagFlag
	var prefix string
	var r removal
	var asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		switch byPrefix := cmd.Flags().Changed("prefix"); {
		case !byPrefix && len(args) == 1:
			return usagef("KEY is missing; usage: %s", cmd.UseLine())
		case !byPrefix && r.dryRun:
			return usagef("--dry-run needs --prefix")
		case byPrefix && (len(args) > 1 || ifMatch != ""):
			return usagef("--prefix goes with neither a KEY nor --if-match")
		case byPrefix && prefix == "":
			return usagef("--prefix is empty; to remove every key, use kvd drop")
		case byPrefix:
			return p.deleteByPrefix(ctx, c, client.KeyQuery{Bucket: t.bucket(args[0]), Prefix: prefix}, r, asJSON)
		}
		key := t.bucket(args[0]).Key(args[1])
		if ifMatch == "" {
			return p.reportWrite(asJSON, key, client.Written{}, c.Delete(ctx, key))
		}
		written, err := c.CompareAndDelete(ctx, key, string(ifMatch))
		return p.reportWrite(asJSON, key, written, err)
	})
	t.addBucketFlags(p, cmd, 2)
	ifMatch.define(cmd)
	cmd.Flags().StringVar(&prefix, "prefix", "", "in place of a KEY, all the keys that start with `TEXT`")
	r.define(cmd)
	writeFlags(cmd, &t, &asJSON)
	return cmd
}

func (p *process) deleteByPrefix(ctx context.Context, c *client.Client, q client.KeyQuery, r removal, asJSON bool) (err error) {
	describe := func(keys int64) string {
		return fmt.Sprintf("%s with the prefix %q from %s", screen.Count(keys, "key"), q.Prefix, describeBucket(q.Bucket))
	}
	keys, verb := int64(-1), "Would delete"
	if r.dryRun || r.asks(p) {
		if keys, err = countKeys(ctx, c, q); err != nil {
			return err
		}
	}
	if r.asks(p) && keys > 0 {
		if err := p.confirm(ctx, "Delete "+describe(keys)+"?"); err != nil {
			return err
		}
	}
	if !r.dryRun && keys != 0 {
		meter := newKeyMeter(p, isTerminal(p.stderr))
		meter.Stage("Deleting", keys)
		keys, err = deleteKeys(ctx, c, q, meter)
		meter.close()
	}
	if !r.dryRun {
		verb = "Deleted"
	}
	if err != nil {
		err = fmt.Errorf("%w\nAt least %s had been deleted; repeat the command for the rest", err, screen.Count(keys, "key"))
	}
	if asJSON {
		return errors.Join(err, printLine(p, struct {
			Keys int64 `json:"keys"`
		}{keys}))
	}
	if err == nil {
		p.printf("%s %s.\n", verb, describe(keys))
	}
	return err
}

func countKeys(ctx context.Context, c *client.Client, q client.KeyQuery) (keys int64, err error) {
	for _, err := range c.Keys(ctx, q) {
		if err != nil {
			return 0, err
		}
		keys++
	}
	return keys, nil
}

// deleteKeys stops at the first failure. A key that has gone since it was listed is none, and is not counted.
func deleteKeys(ctx context.Context, c *client.Client, q client.KeyQuery, meter *keyMeter) (deleted int64, err error) {
	var mu sync.Mutex
	batches, ctx := errgroup.WithContext(ctx)
	batches.SetLimit(deleteBatches)
	send := func(ops []client.Op) {
		batches.Go(func() (failure error) {
			results := c.Batch(ctx, ops)
			mu.Lock()
			defer mu.Unlock()
			for _, r := range results {
				if r.Err == nil {
					deleted++
				} else if failure == nil && !errors.Is(r.Err, client.ErrNotFound) {
					failure = r.Err
				}
			}
			meter.Advance(len(ops))
			return failure
		})
	}
	var ops []client.Op
	for key, failure := range c.Keys(ctx, q) {
		if err = failure; err != nil {
			break
		}
		if ops = append(ops, client.Op{Verb: client.OpDelete, Key: key}); len(ops) == deleteBatch {
			send(ops)
			ops = nil
		}
	}
	if err == nil {
		send(ops)
	}
	err = cmp.Or(batches.Wait(), err)
	return deleted, err
}
