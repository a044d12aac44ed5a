package main

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/settings"
)

// A remoteAction is the work of a command that talks to a running node.
type remoteAction func(ctx context.Context, node *remote.Node, args []string) error

// talkToNode has cmd run an action against the node at --url. Flags that are
// defined afterwards are not settings.
func talkToNode(cmd *cobra.Command, action remoteAction) {
	address := cmd.Flags().String("url", "http://"+defaultHTTPAddr, "the `URL` of a node's HTTP API")
	settings.Declare(cmd.Flags())
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		node, err := remote.At(*address)
		if err != nil {
			return usagef("--url: %w", err)
		}
		defer node.Close()
		return action(cmd.Context(), node, args)
	}
}

func printJSON[T any](p *process, document T) error {
	encoder := json.NewEncoder(p.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
