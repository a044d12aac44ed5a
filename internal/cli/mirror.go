package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/cli/mirror"
)

const (
	// mirrorRetry is short, since a mirror reports a failure and then goes on trying.
	mirrorRetry = 10 * time.Second
	// toTokenSetting has no flag, as tokenSetting has none.
	toTokenSetting = "to-" + tokenSetting
)

type mirrorOptions struct {
	from                target
	to                  endpoint
	into, stateFile     string
	force, once, asJSON bool
}

func mirrorCommand(p *process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mirror BUCKET",
		Short: "Keep a bucket of another cluster equal to this one",
		Long: `Keep a bucket of another cluster equal to this one: values, siblings, metadata,
indexes, expiry, data types and deletes. The bucket needs changes=true.

It runs until it is stopped, outlasts outages of either cluster, and resumes from
its --state FILE however it ended. What anybody else writes to the target is undone.

--url, --ca and KVD_TOKEN or --token-file are for this cluster alone. The other
has --to, --to-ca and KVD_TO_TOKEN or --to-token-file.`,
		Example: `  kvd props users --set changes=true
  kvd mirror users --to http://10.1.0.1:8098 --state users.mirror
  kvd mirror users --to eu1:8098,eu2:8098 --to-ca eu.crt --to-token-file eu.token --state users.mirror`,
	}
	o := mirrorOptions{to: endpoint{name: "to"}}
	flags := cmd.Flags()
	flags.StringVar(&o.to.tokenFile, "to-token-file", "", "the `FILE` that holds the token for the target (default: the token in KVD_TO_TOKEN)")
	flags.StringVar(&o.to.caFile, "to-ca", "", "the `FILE` of the CA that signed the target's certificates (default: the system's)")
	o.from.talkToCluster(p, cmd, mirrorRetry, func(ctx context.Context, c *client.Client, args []string) error {
		switch {
		case o.to.urls == "":
			return usagef("--to URL is required: one or more nodes of the cluster that gets the copy")
		case o.stateFile == "" || o.stateFile == "-":
			return usagef("--state FILE is required: the mirror keeps its place there")
		case flags.Changed("into") && o.into == "":
			return usagef("--into is empty")
		}
		return o.run(ctx, p, c, args[0])
	})
	flags.StringVar(&o.to.urls, "to", "", "the `URL[,URL]` of one or more nodes of the target")
	flags.StringVar(&o.stateFile, "state", "", "the `FILE` in which the mirror keeps its place")
	o.from.addBucketFlags(p, cmd, 1)
	flags.StringVar(&o.into, "into", "", "the `BUCKET` on the target (default: the same name)")
	flags.BoolVar(&o.force, "force", false, "take over a target that holds keys, and delete those that the source lacks")
	flags.BoolVar(&o.once, "once", false, "stop when it has caught up, or at the first failure")
	flags.BoolVar(&o.asJSON, "json", false, "print its status as a line of JSON every second")
	return cmd
}

func (o *mirrorOptions) run(ctx context.Context, p *process, source *client.Client, bucket string) error {
	cluster, err := o.to.resolve(p)
	if err != nil {
		return err
	}
	cluster.RetryFor = o.from.retryFor
	target, err := client.New(cluster)
	if err != nil {
		return err
	}
	defer target.Close()
	file, state, err := mirror.OpenFile(o.stateFile)
	if err != nil {
		return fmt.Errorf("--state: %w", err)
	}
	defer func() { _ = file.Close() }()

	// explain returns bare text, so that nobody adds the source's advice to a failure of the target.
	explain := func(err error) error {
		if _, ok := errors.AsType[mirror.TargetError](err); ok {
			return errors.New(o.to.advise(cluster, err).Error())
		}
		return errors.New(advise(o.from.cluster, err).Error())
	}
	gauge := startLagGauge(p, o.asJSON, explain)
	defer gauge.close()
	err = mirror.Run(ctx, mirror.Config{
		Source: mirror.Side{Client: source, Bucket: o.from.bucket(bucket)},
		Target: mirror.Side{Client: target, Bucket: o.from.bucket(cmp.Or(o.into, bucket))},
		State:  state, Save: file.Save, Force: o.force, Once: o.once, Report: gauge,
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.Canceled):
		return errors.New("interrupted")
	}
	return explain(err)
}
