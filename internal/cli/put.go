package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/cli/backup"
)

// maxInputBytes ends an endless input. A node's own limit is usually far lower.
const maxInputBytes = 1 << 30

func putCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "put BUCKET KEY [VALUE]",
		Short: "Store a value under a key",
		Long: `Store a value under a key: VALUE, or without it (or with -) all of standard input.

It reads the key first and replaces all that it finds, siblings and metadata included.`,
		Example: `  kvd put demo greeting hello
  kvd put photos cat --content-type image/jpeg < cat.jpg
  kvd put users ada '{"name":"Ada"}' --content-type application/json --index born_int=1815
  kvd put sessions 7f3a ada --ttl 30m`,
	}
	var t target
	var flags valueFlags
	var add, asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		value, err := flags.value()
		if err != nil {
			return err
		}
		value.Data, err = p.valueFrom(ctx, args[2:])
		if err != nil {
			return err
		}
		value.ContentType = cmp.Or(value.ContentType, backup.PlainType(value.Data))
		key, write := t.bucket(args[0]).Key(args[1]), c.Put
		if add {
			write = c.Add
		}
		return p.reportWrite(asJSON, key, write(ctx, key, value))
	})
	t.addBucketFlags(p, cmd, 2)
	cmd.Flags().StringVar(&flags.contentType, "content-type", "", "the value's media `TYPE` (default: text/plain if it is UTF-8, else application/octet-stream)")
	cmd.Flags().StringArrayVar(&flags.meta, "meta", nil, "metadata, as `NAME=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&flags.indexes, "index", nil, "an index term, as `NAME_bin=TERM` or NAME_int=N; may be repeated")
	cmd.Flags().StringVar(&flags.ttl, "ttl", "", "the `TIME` until it expires, or never (default: the bucket's)")
	cmd.Flags().BoolVar(&add, "add", false, "do not read first: in a bucket with allow_mult, add a sibling")
	writeFlags(cmd, &t, &asJSON)
	return cmd
}

func deleteCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete BUCKET KEY",
		Short:   "Delete a key",
		Long:    "Delete a key, with all its siblings. It fails if the key holds no value.",
		Example: "  kvd delete demo greeting",
	}
	var t target
	var asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		key := t.bucket(args[0]).Key(args[1])
		return p.reportWrite(asJSON, key, c.Delete(ctx, key))
	})
	t.addBucketFlags(p, cmd, 2)
	writeFlags(cmd, &t, &asJSON)
	return cmd
}

func writeFlags(cmd *cobra.Command, t *target, asJSON *bool) {
	quorumFlag(cmd, &t.options.R, "r", "the `QUORUM` of nodes that must answer the read")
	quorumFlag(cmd, &t.options.W, "w", "the `QUORUM` of nodes that must store the write")
	cmd.Flags().BoolVar(asJSON, "json", false, "print the outcome as JSON, also of a failure")
}

// reportWrite returns the write's error. A script needs the outcome most when there is one.
func (p *process) reportWrite(asJSON bool, key client.Key, err error) error {
	if !asJSON {
		return err
	}
	report := struct {
		Key     api.Bytes   `json:"key"`
		Outcome api.Outcome `json:"outcome"`
	}{api.Bytes(key.Name), api.Unknown}
	switch {
	case err == nil:
		report.Outcome = "applied"
	case errors.Is(err, client.ErrNotFound):
		report.Outcome = "not-found"
	case errors.Is(err, client.ErrNotApplied):
		report.Outcome = api.NotApplied
	}
	return cmp.Or(err, printLine(p, report))
}

func (p *process) valueFrom(ctx context.Context, args []string) (data []byte, err error) {
	if len(args) > 0 && args[0] != "-" {
		return []byte(args[0]), nil
	}
	err = p.withInput(ctx, "-", func(in io.Reader) (err error) {
		data, err = io.ReadAll(io.LimitReader(in, maxInputBytes+1))
		if len(data) > maxInputBytes {
			return errors.New("standard input has more than 1 GiB, which is too much for one value")
		}
		return err
	})
	return data, err
}

type valueFlags struct {
	contentType, ttl string
	meta, indexes    []string
}

func (f valueFlags) value() (v client.Value, err error) {
	v = client.Value{ContentType: f.contentType, Meta: map[string]string{}, Indexes: map[string][]string{}}
	if err := cmp.Or(
		eachPair("meta", f.meta, func(name, value string) {
			name = strings.ToLower(name)
			if earlier, repeated := v.Meta[name]; repeated { // joined, as repeated headers are
				value = earlier + ", " + value
			}
			v.Meta[name] = value
		}),
		eachPair("index", f.indexes, func(name, term string) {
			name = strings.ToLower(name)
			v.Indexes[name] = append(v.Indexes[name], term)
		}),
	); err != nil {
		return v, err
	}
	switch f.ttl {
	case "":
	case "never":
		v.TTL = client.Forever
	default:
		v.TTL, err = time.ParseDuration(f.ttl)
		if err != nil || v.TTL <= 0 {
			return v, usagef("--ttl: %q is not a time such as 90s, 5m or 24h, or never", f.ttl)
		}
	}
	return v, nil
}

func eachPair(flag string, pairs []string, take func(name, value string)) error {
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return usagef("--%s: %q is not NAME=VALUE", flag, pair)
		}
		take(name, value)
	}
	return nil
}
