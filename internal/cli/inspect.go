package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
)

func inspectCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect BUCKET KEY",
		Short: "Show every owner's copy of a key, side by side",
		Long: `Show every owner's copy of a key side by side: its siblings, clock and receipts.

There is a column for each owner, and a row for each thing that any of them holds.
A dot is written actor@time. Values are not shown, and nothing is repaired.`,
		Example: `  kvd inspect demo greeting
  kvd inspect --type carts eu 'ada/2024' --json`,
	}
	var bucketType string
	var asJSON bool
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		if bucketType == "" {
			return usagef("--type is empty")
		}
		found, err := node.Inspect(ctx, bucketType, args[0], args[1])
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(p, found)
		}
		if why, missing := whyMissing[found.State]; missing {
			p.printf("There is no such key%s.\n", why)
		} else if found.State == "unknown" {
			p.printf("Too few owners answered to tell whether there is such a key.\n")
		}
		p.printf("Key %q of bucket %q is in partition %d.\n\n%s\n%s\n", args[1], args[0], found.Partition, copyTable(found.Copies), verdict(found.Copies))
		return nil
	})
	cmd.Flags().StringVar(&bucketType, "type", "default", "the bucket's `TYPE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /admin/inspect does")
	return cmd
}

var whyMissing = map[string]string{"absent": "", "deleted": ": it was deleted", "expired": ": it has expired"}

// A fact is one thing that an owner holds of a key.
type fact struct{ kind, detail string }

var factKinds = []string{"sibling", "tombstone", "clock", "floor", "receipt"}

// versionOf leaves out the receipts and the floor, because owners that agree on the values may differ in those.
func versionOf(c admin.Copy) []fact {
	var facts []fact
	for _, s := range c.Siblings {
		if s.Tombstone {
			facts = append(facts, fact{"tombstone", fmt.Sprintf("%s, request %s", s.Dot, s.Request)})
		} else {
			facts = append(facts, fact{"sibling", fmt.Sprintf("%s, request %s, %s", s.Dot, s.Request, screen.Bytes(int64(s.Bytes)))})
		}
	}
	for _, dot := range c.Clock {
		facts = append(facts, fact{"clock", dot})
	}
	return facts
}

func factsOf(c admin.Copy) []fact {
	facts := versionOf(c)
	if c.Floor != "" {
		facts = append(facts, fact{"floor", c.Floor})
	}
	for _, r := range c.Receipts {
		facts = append(facts, fact{"receipt", fmt.Sprintf("%s, request %s", r.Dot, r.Request)})
	}
	return facts
}

// copyTable puts the long details last, so that the owners' columns stay together on any screen.
func copyTable(copies []admin.Copy) string {
	names, states := []string{""}, []string{"state"}
	var all []fact
	marks := map[fact][]string{}
	for i, c := range copies {
		if c.Receiving {
			c.Node += " (receiving)"
		}
		names, states = append(names, c.Node), append(states, c.State)
		for _, f := range factsOf(c) {
			if marks[f] == nil {
				all, marks[f] = append(all, f), slices.Repeat([]string{"-"}, len(copies))
			}
			marks[f][i] = "yes"
		}
	}
	slices.SortStableFunc(all, func(a, b fact) int { return slices.Index(factKinds, a.kind) - slices.Index(factKinds, b.kind) })
	rows := [][]string{names, states}
	for _, f := range all {
		for i, c := range copies {
			if !readable(c) && marks[f][i] == "-" {
				marks[f][i] = "?"
			}
		}
		rows = append(rows, slices.Concat([]string{f.kind}, marks[f], []string{f.detail}))
	}
	return screen.Table(rows)
}

func readable(c admin.Copy) bool { return c.State != "no answer" && c.State != "damaged" }

// verdict leaves out the copies that are still being received, which are expected to be behind.
func verdict(copies []admin.Copy) string {
	copies = slices.DeleteFunc(slices.Clone(copies), func(c admin.Copy) bool { return c.Receiving })
	read := slices.DeleteFunc(slices.Clone(copies), func(c admin.Copy) bool { return !readable(c) })
	switch {
	case slices.ContainsFunc(read, func(c admin.Copy) bool { return !slices.Equal(versionOf(c), versionOf(read[0])) }):
		return "The copies differ."
	case len(read) < len(copies):
		return fmt.Sprintf("Only %d of %s could be read.", len(read), screen.Count(len(copies), "copy"))
	}
	return "The copies agree."
}
