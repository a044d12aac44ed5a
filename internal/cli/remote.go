package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/cli/remote"
)

// A remoteAction is the work of a command that talks to a running node.
type remoteAction func(ctx context.Context, node *remote.Node, args []string) error

// talkToNode has cmd run an action against the first node in --url that works. Flags that
// are defined afterwards are not settings.
func talkToNode(p *process, cmd *cobra.Command, action remoteAction) {
	var e endpoint
	e.define(cmd.Flags(), "the `URL` of a node's HTTP API, or several with commas, of which the first that works is used")
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := e.resolve(p)
		if err != nil {
			return err
		}
		node, err := remote.Among(cfg.URLs, accessOf(cfg))
		if err != nil {
			return err
		}
		defer node.Close()
		return advise(cfg, action(cmd.Context(), node, args))
	}
}

// adviseIfInDoubt adds how to find out whether a change that failed was made all the same.
func adviseIfInDoubt(err error, inDoubt string) error {
	if failed, ok := errors.AsType[remote.Error](err); ok && failed.Refused {
		return err
	}
	return fmt.Errorf("%w\n%s", err, inDoubt)
}

func printJSON[T any](p *process, document T) error {
	encoder := json.NewEncoder(p.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
