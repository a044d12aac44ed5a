package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
)

const (
	// Commands on one key give up soon, as a person is waiting. Bulk jobs retry for as long as a node's restart takes.
	briefRetry = 2 * time.Second
	longRetry  = time.Minute
)

// A target is the cluster and the bucket type that a command on data works with.
type target struct {
	endpoint   endpoint
	cluster    client.Config // what the endpoint resolves to
	retryFor   time.Duration
	bucketType string
	options    client.Options
}

// A dataAction is the work of a command on data.
type dataAction func(ctx context.Context, c *client.Client, args []string) error

// talkToCluster has cmd run an action against the nodes at --url. Flags that are
// defined afterwards are not settings.
func (t *target) talkToCluster(p *process, cmd *cobra.Command, retryFor time.Duration, action dataAction) {
	t.endpoint.define(cmd.Flags(), "the `URL[,URL]` of one or more nodes")
	cmd.Flags().DurationVar(&t.retryFor, "retry-for", retryFor, "the `TIME` for which to go on trying after a failure")
	cmd.Args = argsAsInUse
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case t.retryFor <= 0:
			return usagef("--retry-for must be positive")
		case cmd.Flags().Changed("type") && t.bucketType == "":
			return usagef("--type is empty")
		}
		c, err := t.connect(p, t.retryFor)
		if err != nil {
			return err
		}
		defer c.Close()
		err = action(cmd.Context(), c, args)
		if cmd.Context().Err() != nil {
			return err
		}
		return advise(t.cluster, err)
	}
}

// connect reads the credentials only once, since their files may be pipes.
func (t *target) connect(p *process, retryFor time.Duration) (_ *client.Client, err error) {
	if t.cluster.URLs == nil {
		t.cluster, err = t.endpoint.resolve(p)
		if err != nil {
			return nil, err
		}
	}
	t.cluster.RetryFor = retryFor
	c, err := client.New(t.cluster)
	if err != nil {
		return nil, err
	}
	warn := sync.OnceFunc(func() {
		p.notef("Warning: too few owners answered (sloppy_quorum), so a read may be stale, and a write unseen for now.")
	})
	return c.With(t.options).OnSloppy(func(client.Verb, client.Key) { warn() }), nil
}

// addBucketFlags gives cmd --type, and has shells complete its arguments: with 1 name a bucket, and with 2 also a key.
func (t *target) addBucketFlags(p *process, cmd *cobra.Command, names int) {
	cmd.Flags().StringVar(&t.bucketType, "type", "default", "the bucket's `TYPE`")
	_ = cmd.RegisterFlagCompletionFunc("type", t.completer(p, typeNames)) // fails only for a flag that does not exist
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		switch {
		case len(args) < names:
			return t.completer(p, t.bucketsOrKeys)(cmd, args, typed)
		case strings.Contains(cmd.Use, "FILE"):
			return nil, cobra.ShellCompDirectiveDefault
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

func (t *target) bucket(name string) client.Bucket {
	if t.bucketType == "default" {
		return client.Bucket{Name: name}
	}
	return client.Bucket{Type: t.bucketType, Name: name}
}

func quorumFlag(cmd *cobra.Command, q *client.Quorum, name, usage string) {
	cmd.Flags().StringVar((*string)(q), name, "", usage+": one, quorum, all or a count (default: the bucket's)")
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{"one", "quorum", "all"}, cobra.ShellCompDirectiveNoFileComp))
}

// printLine prints a document on one line, as tools that stream JSON expect.
func printLine[T any](p *process, document T) error {
	encoder := json.NewEncoder(p.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}

// withInput calls use with a file, or for "-" with standard input.
func (p *process) withInput(ctx context.Context, path string, use func(io.Reader) error) error {
	in := p.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	if isTerminal(in) {
		p.notef("Reading from the terminal, until Ctrl-D.")
	}
	if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return use(file)
		}
	}
	// A read of a pipe cannot be interrupted, so after a signal the copying ends with the process.
	r, w := io.Pipe()
	defer func() { _ = r.Close() }()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return use(r)
}
