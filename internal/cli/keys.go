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

An index is searched for one --term, or from --from up to --to. Leave out either
or both of those for a range that is open at that end.

What is not printable in a key is escaped; --json is exact. If the list is
incomplete, the exit status is 1.`,
		Example: `  kvd keys demo
  kvd keys photos --prefix 2024/
  kvd keys users --index born_int --from 1800 --to 1899 --json
  kvd keys orders --index placed_int --order desc --limit 10`,
	}
	var t target
	var q client.IndexQuery
	var e extent
	var prefix string
	var asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if err := e.check(cmd); err != nil {
			return err
		}
		q.Bucket, q.Descending, q.Limit = t.bucket(args[0]), e.descending(), e.limit
		exact, ranged := q.Term != "", q.Low != "" || q.High != ""
		if !exact && !ranged && !cmd.Flags().Changed("index") {
			keys := c.Keys(ctx, client.KeyQuery{Bucket: q.Bucket, Prefix: prefix, Descending: q.Descending, Limit: q.Limit})
			return printList(p, asJSON, keys, func(key client.Key) listed { return listed{Key: api.Bytes(key.Name)} })
		}
		if q.Index == "" || prefix != "" || exact && ranged {
			return usagef("--index goes with either --term, or --from and --to, and not with --prefix")
		}
		// An unset variable in a script must not widen the search.
		for _, name := range []string{"term", "from", "to"} {
			if f := cmd.Flags().Lookup(name); f.Changed && f.Value.String() == "" {
				return usagef("--%s is empty; give it a term, or leave it out", name)
			}
		}
		q.AllTerms = !exact && !ranged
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
	e.addFlags(cmd)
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
