package main

import (
	"context"
	"syscall"
	"time"

	"github.com/kvd/kvd/internal/cli/load"
)

// freezeFor outlasts etcd's election, and its timeout for a request that was passed to the frozen leader.
const freezeFor = 8 * time.Second

func (l *lab) measureFreeze(ctx context.Context) error {
	const frozen = "one node freezes"
	err := l.sit(ctx, httpDoor.with(manyPuts), func(c *kvdCluster, _ workload) error {
		l.freeze(ctx, frozen, "kvd", c.servers[0], c.client(c.urls[1:]))
		return nil
	})
	if err != nil {
		return err
	}
	c, err := l.startEtcd(ctx)
	defer c.close()
	if err != nil {
		return err
	}
	if err := load.Fill(ctx, c.clients, l.usual(), 0); err != nil {
		return err
	}
	leader, followers, err := c.roles(ctx)
	if err != nil {
		return err
	}
	l.freeze(ctx, frozen, "etcd", leader, followers)
	return ctx.Err()
}

// freeze stops one server under the puts of clients that talk only to the others.
func (l *lab) freeze(ctx context.Context, workload, system string, victim *process, others load.Store) {
	plan := l.usual()
	plan.Duration = time.Second + freezeFor
	stop := time.AfterFunc(time.Second, func() { _ = victim.cmd.Process.Signal(syscall.SIGSTOP) })
	defer stop.Stop()
	report := load.Run(ctx, others, plan)
	l.results.add(workload, "slowest put ms", system, report.Puts.Max)
	l.results.add(workload, "failed", system, float64(report.Puts.Failed))
}
