package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/backup"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
)

func watchCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch BUCKET",
		Short: "Print a bucket's keys, and then each change",
		Long: `Print a bucket's keys, and then each change, as JSON Lines, until Ctrl-C.
The bucket needs the property changes=true.

A line with a "key" has that key's present state, as kvd export prints it, or
"deleted". A line with a "cursor" covers all the lines before it; --since goes on
from there. If the nodes stop answering, watch says so and keeps trying.`,
		Example: `  kvd props demo --set changes=true
  kvd watch demo
  kvd watch demo --since now --prefix user/ | jq -r '.key // empty'`,
	}
	var t target
	var options client.WatchOptions
	var once bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		if cmd.Flags().Changed("since") && options.Since == "" {
			return usagef("--since is empty; leave it out to begin with every key")
		}
		err := printChanges(p, c.Watch(ctx, t.bucket(args[0]), options), once)
		switch {
		case errors.Is(err, client.ErrGone):
			return fmt.Errorf("%w\nto begin again with every key, leave out --since", err)
		case errors.Is(err, context.Canceled) && !once:
			return nil
		}
		return err
	})
	t.addBucketFlags(p, cmd, 1)
	cmd.Flags().StringVar(&options.Since, "since", "", "begin after this `CURSOR`, or for \"now\" with the next change")
	cmd.Flags().StringVar(&options.Prefix, "prefix", "", "only the keys that start with `TEXT`")
	cmd.Flags().BoolVar(&once, "once", false, "stop as soon as nothing more is waiting")
	return cmd
}

// printChanges outlasts a stall only if it is to run for good, and has had an answer: until then the URL may be wrong.
func printChanges(p *process, feed iter.Seq2[client.Changes, error], once bool) error {
	var answered, stalled bool
	for changes, err := range feed {
		if errors.Is(err, client.ErrStalled) && answered && !once {
			if !stalled {
				p.notef("kvd: %s\nTrying until a node answers.", errorText(err))
			}
			stalled = true
			continue
		}
		if err != nil {
			return err
		}
		if stalled {
			p.notef("A node has answered.")
		}
		answered, stalled = true, false
		for _, event := range changes.Events {
			if err := printLine(p, changeLineOf(event)); err != nil {
				return err
			}
		}
		if err := printLine(p, api.Changes{Cursor: changes.Cursor, CaughtUp: changes.CaughtUp, AsOf: changes.AsOf}); err != nil || once && changes.CaughtUp {
			return err
		}
	}
	return nil
}

// A changeLine is a line of an export, or says that the key has no value.
type changeLine struct {
	backup.Record
	Deleted bool `json:"deleted,omitempty"`
	// Data is a data type as kvd get prints it.
	Data json.RawMessage `json:"data,omitempty"`
}

func changeLineOf(event client.Event) changeLine {
	line := changeLine{Record: backup.RecordOf(event.Object), Deleted: event.Deleted()}
	for _, v := range event.Values {
		if datatype.IsPortable(&object.Content{Value: v.Data, MediaType: v.ContentType}) && showDatatype(&v) == nil {
			line.Data = v.Data
		}
	}
	return line
}
