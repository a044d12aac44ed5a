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

It reads the key first and replaces all that it finds, siblings and metadata included.

With --if-absent or --if-match the test and the write are one atomic step. If the
condition does not hold, nothing changes and the exit status is 3.`,
		Example: `  kvd put demo greeting hello
  kvd put photos cat --content-type image/jpeg < cat.jpg
  kvd put users ada '{"name":"Ada"}' --content-type application/json --index born_int=1815
  kvd put sessions 7f3a ada --ttl 30m
  kvd put leases backup "$HOSTNAME" --if-absent --ttl 1m --json
  kvd put demo greeting hi --if-match "$(kvd get demo greeting --etag)"`,
	}
	var t target
	var flags valueFlags
	var ifMatch etagFlag
	var add, ifAbsent, asJSON bool
	t.talkToCluster(p, cmd, briefRetry, func(ctx context.Context, c *client.Client, args []string) error {
		switch {
		case ifAbsent && ifMatch != "":
			return usagef("--if-absent and --if-match cannot both hold")
		case add && (ifAbsent || ifMatch != ""):
			return usagef("--add takes no condition: a conditional put replaces all that the key holds")
		}
		value, err := flags.value()
		if err != nil {
			return err
		}
		value.Data, err = p.valueFrom(ctx, args[2:])
		if err != nil {
			return err
		}
		value.ContentType = cmp.Or(value.ContentType, backup.PlainType(value.Data))
		key := t.bucket(args[0]).Key(args[1])
		var written client.Written
		switch {
		case ifAbsent:
			written, err = c.Create(ctx, key, value)
		case ifMatch != "":
			written, err = c.CompareAndSwap(ctx, key, string(ifMatch), value)
		case add:
			err = c.Add(ctx, key, value)
		default:
			err = c.Put(ctx, key, value)
		}
		return p.reportWrite(asJSON, key, written, err)
	})
	t.addBucketFlags(p, cmd, 2)
	cmd.Flags().StringVar(&flags.contentType, "content-type", "", "the value's media `TYPE` (default: text/plain if it is UTF-8, else application/octet-stream)")
	cmd.Flags().StringArrayVar(&flags.meta, "meta", nil, "metadata, as `NAME=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&flags.indexes, "index", nil, "an index term, as `NAME_bin=TERM` or NAME_int=N; may be repeated")
	cmd.Flags().StringVar(&flags.ttl, "ttl", "", "the `TIME` until it expires, or never (default: the bucket's)")
	cmd.Flags().BoolVar(&add, "add", false, "do not read first: in a bucket with allow_mult, add a sibling")
	cmd.Flags().BoolVar(&ifAbsent, "if-absent", false, "only if the key has no value, or one that has expired")
	ifMatch.define(cmd)
	writeFlags(cmd, &t, &asJSON)
	return cmd
}

func writeFlags(cmd *cobra.Command, t *target, asJSON *bool) {
	quorumFlag(cmd, &t.options.R, "r", "the `QUORUM` of nodes that must answer the read")
	quorumFlag(cmd, &t.options.W, "w", "the `QUORUM` of nodes that must store the write")
	cmd.Flags().BoolVar(asJSON, "json", false, "print the outcome as JSON, also of a failure, and after a condition the new ETag and the fence")
}

// reportWrite returns the write's error. A script needs the outcome most when there is one.
func (p *process) reportWrite(asJSON bool, key client.Key, written client.Written, err error) error {
	if !asJSON {
		return err
	}
	report := struct {
		Key     api.Bytes   `json:"key"`
		Outcome api.Outcome `json:"outcome"`
		ETag    string      `json:"etag,omitempty"`
		Fence   int64       `json:"fence,omitempty,string"`
	}{api.Bytes(key.Name), api.Unknown, written.ETag, written.Fence}
	switch {
	case err == nil:
		report.Outcome = "applied"
	case errors.Is(err, client.ErrNotFound):
		report.Outcome = "not-found"
	case errors.Is(err, client.ErrConflict):
		report.Outcome = "conflict"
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
