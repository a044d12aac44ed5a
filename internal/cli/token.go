package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/cli/screen"
	"github.com/kvd/kvd/internal/service/auth"
)

func tokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Create, list, rotate and revoke clients' tokens",
		Example: `  kvd token create shop --write carts --read products > shop.token
  kvd token list
  kvd token rotate shop --grace 1h > shop.token
  kvd token revoke shop`,
		RunE: func(_ *cobra.Command, args []string) error { // cobra would exit 0
			if len(args) > 0 {
				return usagef("unknown command %q; use create, list, rotate or revoke", args[0])
			}
			return usagef("say what to do: create, list, rotate or revoke")
		},
	}
	cmd.AddCommand(createTokenCommand(p), listTokensCommand(p), rotateTokenCommand(p), revokeTokenCommand(p))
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
		for _, old := range list.OldSecrets {
			p.notef("An old secret of %s works until %s.", screen.Text(old.Name), old.Expires.Format(time.RFC3339))
		}
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as /admin/tokens does")
	return cmd
}

func rotateTokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate NAME",
		Short: "Give a token a new secret, and print it once",
		Long: `Give a token a new secret, and print it. Its name and rights stay.

The old secret stops working at once, as it should after a leak. For a planned
change, --grace lets it work while you give its clients the new one.`,
		Example: `  kvd token rotate shop > shop.token
  kvd token rotate shop --grace 1h > shop.token`,
	}
	var grace time.Duration
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		if err := refuseSecret(args[0]); err != nil {
			return err
		}
		if grace < 0 || grace > admin.MaxGrace || grace%time.Second != 0 {
			return usagef("--grace must be whole seconds, up to %dh", admin.MaxGrace/time.Hour)
		}
		rotation, err := node.RotateToken(ctx, args[0], grace)
		if err != nil {
			return adviseIfInDoubt(err, "the token may have been rotated all the same; repeat this until it prints a secret")
		}
		p.printf("%s\n", rotation.Secret)
		switch {
		case p.stdout.err != nil:
			return fmt.Errorf("the token was rotated, but its new secret is lost: %w\nrotate it again", p.stdout.err)
		case rotation.Warning != "":
			return fmt.Errorf("the token was rotated, so keep the new secret\n%s", rotation.Warning)
		case grace == 0:
			p.notef("Rotated the token %s. Its old secret no longer works.", screen.Text(args[0]))
		default:
			p.notef("Rotated the token %s. Its old secret works until %s.", screen.Text(args[0]), rotation.OldSecretExpires.Format(time.RFC3339))
		}
		return nil
	})
	cmd.Flags().DurationVar(&grace, "grace", 0, "the `TIME` for which the old secret goes on working (default: none)")
	return cmd
}

// refuseSecret keeps a secret that was given for a name out of a path, which may be logged.
func refuseSecret(name string) error {
	if secretPattern.MatchString(name) {
		return usageError{errors.New("that is a token's secret; give its name, as kvd token list shows it")}
	}
	return nil
}

func revokeTokenCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Have the whole cluster refuse a token",
		Example: "  kvd token revoke shop",
	}
	talkToNode(p, cmd, func(ctx context.Context, node *remote.Node, args []string) error {
		if err := refuseSecret(args[0]); err != nil {
			return err
		}
		if err := node.RevokeToken(ctx, args[0]); err != nil {
			return adviseIfInDoubt(err, "the token may still work; repeat this until it succeeds, or says that no token has that name")
		}
		p.printf("Revoked the token %s.\n", screen.Text(args[0]))
		return nil
	})
	return cmd
}
