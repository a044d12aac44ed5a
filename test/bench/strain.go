package main

import (
	"context"
	"errors"
)

// measureStrain looks for a collapse under workloads that leave the usual path.
func (l *lab) measureStrain(ctx context.Context) error {
	putsAndGets := func(name string) func(subject) {
		return func(s subject) {
			plan := l.usual()
			l.measure(ctx, s, name+", puts", plan)
			plan.Reads = 1
			l.measure(ctx, s, name+", gets", plan)
		}
	}
	return errors.Join(
		l.onFullCluster(ctx, 3, false, func(s subject) { l.strain(ctx, s) }),
		l.onFullCluster(ctx, 5, false, putsAndGets("five nodes")),
		l.onFullCluster(ctx, 3, true, putsAndGets("TLS and a token")),
	)
}

func (l *lab) onFullCluster(ctx context.Context, nodes int, secure bool, measure func(subject)) error {
	c, err := l.startKvd(ctx, nodes, secure)
	defer c.close()
	if err == nil {
		err = c.fill(ctx, 0, l.usual().Keys)
	}
	if err == nil {
		measure(c.subject())
	}
	return err
}

func (l *lab) strain(ctx context.Context, s subject) {
	peak := l.measure(ctx, s, "peak puts", l.usual())

	const overload = "puts at twice the peak"
	plan := l.usual()
	plan.Clients, plan.Rate = maxClients, 2*peak
	l.results.add(overload, "share of peak", "kvd", l.measure(ctx, s, overload, plan)/peak)

	plan = l.usual()
	plan.Keys = 1
	l.measure(ctx, s, "one hot key, puts", plan)
	plan.Reads = 0.5
	l.measure(ctx, s, "one hot key, half gets", plan)

	plan = l.usual()
	plan.Clients, plan.Keys, plan.ValueBytes = 8, 20, 1<<20
	l.measure(ctx, s, "1 MiB values, 8 clients, puts", plan)
	plan.Reads = 1
	l.measure(ctx, s, "1 MiB values, 8 clients, gets", plan)
}
