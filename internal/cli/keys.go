package cli

import (
	"context"
	"iter"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/screen"
)

const listAsJSON = "print a JSON object on each line, with names exactly as they are"

func keysCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys BUCKET",
		Short: "List a bucket's keys, or those that an index finds",
		Long: `List a bucket's keys in order, one on each line, or those that an index finds.

What is not printable in a key is escaped; --json is exact. If the list is
incomplete, the exit status is 1.`,
		Example: `  kvd keys demo
  kvd keys photos --prefix 2024/
  kvd keys users --index born_int --from 1800 --to 1899 --json`,
	}
	var t target
	var q client.IndexQuery
	var prefix string
	var asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		q.Bucket = t.bucket(args[0])
		exact, ranged := q.Term != "" && q.Low == "" && q.High == "", q.Term == "" && q.Low != "" && q.High != ""
		switch {
		case q == client.IndexQuery{Bucket: q.Bucket} && !cmd.Flags().Changed("index"):
			return printList(p, asJSON, c.Keys(ctx, client.KeyQuery{Bucket: q.Bucket, Prefix: prefix}), func(key client.Key) listed {
				return listed{Key: api.Bytes(key.Name)}
			})
		case q.Index == "" || prefix != "" || !exact && !ranged:
			return usagef("--index goes with either --term, or --from and --to, and not with --prefix")
		}
		return printList(p, asJSON, c.Query(ctx, q), func(m client.Match) listed {
			return listed{Key: api.Bytes(m.Key.Name), Term: api.Bytes(m.Term)}
		})
	})
	t.addBucketFlags(p, cmd, 1)
	cmd.Flags().StringVar(&prefix, "prefix", "", "only the keys that start with `TEXT`")
	cmd.Flags().StringVar(&q.Index, "index", "", "search the index of this `NAME`")
	cmd.Flags().StringVar(&q.Term, "term", "", "for this `TERM`")
	cmd.Flags().StringVar(&q.Low, "from", "", "or from this `TERM`")
	cmd.Flags().StringVar(&q.High, "to", "", "up to and including this `TERM`")
	cmd.Flags().BoolVar(&asJSON, "json", false, listAsJSON)
	return cmd
}

func bucketsCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "buckets",
		Short: "List the buckets that hold a value",
		Example: `  kvd buckets
  kvd buckets --type carts`,
	}
	var t target
	var asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, _ []string) error {
		return printList(p, asJSON, c.Buckets(ctx, t.bucketType), func(b client.Bucket) listed { return listed{Bucket: api.Bytes(b.Name)} })
	})
	t.addBucketFlags(p, cmd, 0)
	cmd.Flags().BoolVar(&asJSON, "json", false, listAsJSON)
	return cmd
}

// A listed is a bucket, or a key and perhaps its term.
type listed struct {
	Bucket api.Bytes `json:"bucket,omitempty"`
	Key    api.Bytes `json:"key,omitempty"`
	Term   api.Bytes `json:"term,omitempty"`
}

func printList[T any](p *process, asJSON bool, items iter.Seq2[T, error], describe func(T) listed) error {
	for item, err := range items {
		switch entry := describe(item); {
		case err != nil:
		case asJSON:
			err = printLine(p, entry)
		default:
			p.printf("%s\n", screen.Text(string(entry.Bucket+entry.Key)))
			err = p.stdout.err
		}
		if err != nil {
			return err
		}
	}
	return nil
}
