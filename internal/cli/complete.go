package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/cli/settings"
)

const (
	completionTimeout = 3 * time.Second
	maxCompletions    = 1000
)

// A nameSource offers names for the word being typed, until offer returns false. A
// shell has nowhere to show an error, so a source that fails just stops.
type nameSource func(ctx context.Context, c *client.Client, args []string, typed string, offer func(string) bool)

func (t *target) completer(p *process, source nameSource) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		err := settings.Fill(cmd.Flags(), p.environ)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		c, err := t.connect(p, time.Nanosecond) // one try at each node
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var names []cobra.Completion
		source(ctx, c, args, typed, func(name string) bool {
			// Names are other people's text, and some shells expand what they are offered.
			if strings.HasPrefix(name, typed) && screen.Text(name) == name && !strings.ContainsAny(name, "$`<>") {
				names = append(names, name)
			}
			return len(names) < maxCompletions
		})
		slices.Sort(names)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (t *target) bucketsOrKeys(ctx context.Context, c *client.Client, args []string, typed string, offer func(string) bool) {
	if len(args) == 0 {
		for bucket, err := range c.Buckets(ctx, t.bucketType) {
			if err != nil || !offer(bucket.Name) {
				return
			}
		}
		return
	}
	for key, err := range c.Keys(ctx, client.KeyQuery{Bucket: t.bucket(args[0]), Prefix: typed}) {
		if err != nil || !offer(key.Name) {
			return
		}
	}
}

func typeNames(ctx context.Context, c *client.Client, _ []string, _ string, offer func(string) bool) {
	offer("default")
	stored, _ := c.StoredProps(ctx)
	for scope := range stored {
		if scope.Name == "" && !offer(scope.Type) {
			return
		}
	}
}
