package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/service/auth"
)

func tokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list and revoke clients' tokens",
		Example: `  kvd token create shop --write carts --read products > shop.token
  kvd token list
  kvd token revoke shop`,
		RunE: func(_ *cobra.Command, args []string) error { // cobra would exit 0
			if len(args) > 0 {
				return usagef("unknown command %q; use create, list or revoke", args[0])
			}
			return usagef("say what to do: create, list or revoke")
		},
	}
	cmd.AddCommand(createTokenCommand(p), listTokensCommand(p), revokeTokenCommand(p))
	return cmd
}

func createTokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a token for the whole cluster, and print its secret once",
		Long: `Create a token for the whole cluster, and print its secret. The nodes keep only
its hash, so it cannot be shown again.

A SCOPE is BUCKET, TYPE/BUCKET, 'TYPE/*' for a type and all its buckets, or '*' for
everything. In a name, write / as %2F, * as %2A and % as %25. Each right includes
those before it, and each flag may be repeated. With none, the token can read only
the metrics.`,
		Example: `  kvd token create shop --write carts --read products > shop.token
  kvd token create backups --read '*'
  kvd token create team --admin 'events/*'`,
	}
	var grants []auth.Grant
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		token := auth.Token{Name: args[0], Grants: grants}
		if err := token.Validate(); err != nil {
			return usageError{err}
		}
		secret, err := node.CreateToken(ctx, token)
		if err != nil {
			return adviseIfInDoubt(err, "if kvd token list shows it all the same, revoke it and create it again")
		}
		p.printf("%s\n", secret)
		if p.stdout.err != nil {
			return fmt.Errorf("the token was created, but its secret is lost: %w\nrevoke it, and create it again", p.stdout.err)
		}
		p.notef("Created the token %s. Its secret cannot be shown again.", token.Name)
		if len(grants) == 0 {
			p.notef("It can read only the metrics, since there was no --read, --write or --admin.")
		}
		return nil
	})
	cmd.Flags().SortFlags = false
	grant := func(right auth.Right, usage string) {
		cmd.Flags().Func(string(right), usage, func(scope string) error {
			g, err := parseScope(scope)
			g.Right = right
			grants = append(grants, g)
			return err
		})
	}
	grant(auth.Read, "allow reads, listings and queries in this `SCOPE`")
	grant(auth.Write, "also allow writes and deletes in this `SCOPE`")
	grant(auth.Admin, "also allow changes to properties in this `SCOPE`; with '*', to the cluster and its tokens")
	return cmd
}

func listTokensCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the cluster's tokens and their rights",
		Long: `List the cluster's tokens and their rights.

The admin token from kvd init is not among them: each node has its hash in a file.`,
		Example: "  kvd token list --json",
	}
	var asJSON bool
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, _ []string) error {
		list, err := node.Tokens(ctx)
		switch {
		case err != nil:
			return err
		case asJSON:
			return printJSON(p, list)
		}
		rows := [][]string{{"NAME", "RIGHT", "SCOPE"}}
		for _, token := range list.Tokens {
			if len(token.Grants) == 0 {
				rows = append(rows, []string{token.Name, "-", "-"})
			}
			for _, g := range token.Grants {
				rows = append(rows, []string{token.Name, string(g.Right), formatScope(g)})
			}
		}
		p.printf("%s", screen.Table(rows))
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /admin/tokens does")
	return cmd
}

func revokeTokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Have the whole cluster refuse a token",
		Example: "  kvd token revoke shop",
	}
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		if secretPattern.MatchString(args[0]) { // it must not get into a path, which may be logged
			return usageError{errors.New("that is a token's secret; give its name, as kvd token list shows it")}
		}
		if err := node.RevokeToken(ctx, args[0]); err != nil {
			return adviseIfInDoubt(err, "the token may still work; repeat this until it succeeds, or says that no token has that name")
		}
		p.printf("Revoked the token %s.\n", screen.Text(args[0]))
		return nil
	})
	return cmd
}
