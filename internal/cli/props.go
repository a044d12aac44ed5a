package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/cli/screen"
)

// usefulProps are offered to --set. The others have one possible value, or little effect.
var usefulProps = []string{"allow_mult=", "last_write_wins=", "ttl=", "r=", "w=", "rw=", "pr=", "pw=", "sloppy_quorum=", "notfound_ok=", "basic_quorum="}

func propsCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "props [BUCKET]",
		Short: "Show or change the properties of a bucket or a type",
		Long: `Show or change the properties of a bucket, or without BUCKET those of the type.

A change to a type that is new creates it. Afterwards, all properties in force are shown.`,
		Example: `  kvd props demo
  kvd props carts --set allow_mult=true --set w=all
  kvd props --type sessions --set ttl=30m
  kvd props old --json | kvd props new --file -`,
	}
	var t target
	var pairs []string
	var file string
	var reset, asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		bucket, changing := t.bucket(append(args, "")[0]), len(pairs) > 0 || cmd.Flags().Changed("file")
		switch {
		case bucket == client.Bucket{}:
			return usagef("name a BUCKET, or a --type")
		case reset && (changing || bucket.Name == ""):
			return usagef("--reset needs a BUCKET, and no other change")
		}
		changes := client.Props{}
		err := eachPair("set", pairs, func(name, text string) { changes[name] = propValue(name, text) })
		if err == nil && cmd.Flags().Changed("file") {
			err = p.propsFrom(ctx, file, changes)
		}
		switch {
		case err != nil:
		case reset:
			err = c.ResetProps(ctx, bucket)
		case changing:
			err = c.SetProps(ctx, bucket, changes)
		}
		if err != nil {
			return err
		}
		props, err := c.Props(ctx, bucket)
		if err != nil {
			return err
		}
		return printProps(p, asJSON, props)
	})
	t.addBucketFlags(p, cmd, 1)
	cmd.Flags().StringArrayVar(&pairs, "set", nil, "set a property, as `NAME=VALUE`; may be repeated")
	cmd.Flags().StringVar(&file, "file", "", "set those in a JSON `FILE` as --json prints it; - is standard input")
	cmd.Flags().BoolVar(&reset, "reset", false, "have the bucket inherit everything from its type again")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as the HTTP API does")
	_ = cmd.RegisterFlagCompletionFunc("set", cobra.FixedCompletions(usefulProps, cobra.ShellCompDirectiveNoSpace|cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// propValue reads JSON, but also a bare word as a string (w=all), and a ttl as a duration (ttl=30m).
func propValue(name, text string) any {
	if d, err := time.ParseDuration(text); err == nil && name == "ttl" {
		return d.Seconds()
	}
	if json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return text
}

type propsDocument struct {
	Props client.Props `json:"props"`
}

// propsFrom adds the properties in a file to those that are not yet among the changes.
func (p *process) propsFrom(ctx context.Context, path string, changes client.Props) error {
	return p.withInput(ctx, path, func(in io.Reader) error {
		text, err := io.ReadAll(in)
		if err != nil {
			return err
		}
		var document propsDocument
		if err := strict.Document(text, &document); err != nil || document.Props == nil {
			return errors.Join(errors.New(`the file must look like {"props":{"allow_mult":true}}`), err)
		}
		maps.Copy(document.Props, changes)
		maps.Copy(changes, document.Props)
		return nil
	})
}

func printProps(p *process, asJSON bool, props client.Props) error {
	if asJSON {
		return printJSON(p, propsDocument{props})
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(props)) {
		text, isWord := props[name].(string)
		if !isWord {
			encoded, _ := json.Marshal(props[name]) // it came from JSON
			text = string(encoded)
		}
		rows = append(rows, []string{name, text})
	}
	p.printf("%s", screen.Table(rows))
	return nil
}
