package rig

import (
	"context"
	"fmt"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/tasks"
)

// Add starts a node on a new machine, and returns its number once it has its share of the data.
func (c *Cluster) Add() int {
	c.t.Helper()
	i := c.NewMachine()
	c.Start(i)
	c.WaitSettled()
	return i
}

// Leave returns once node i has handed everything over and stopped.
func (c *Cluster) Leave(i int) {
	c.t.Helper()
	n := c.Machine(i).Node()
	c.must(func(ctx context.Context) error {
		if _, err := n.Change(ctx, admin.Change{Action: admin.Leave}); err != nil {
			return err
		}
		return n.WaitLeft(ctx)
	})
	c.WaitSettled()
}

// WaitSettled returns once all running nodes agree that nothing is moving.
func (c *Cluster) WaitSettled() {
	c.t.Helper()
	c.Eventually(c.Settled)
}

// Settled says why the running nodes do not agree that nothing is moving, if so.
func (c *Cluster) Settled(ctx context.Context) error {
	var first admin.Status
	for _, i := range c.Running() {
		status, err := c.Machine(i).Node().Status(ctx)
		if first.Node == "" {
			first = status
		}
		switch {
		case err != nil:
			return err
		case !status.Settled:
			return fmt.Errorf("%s has not settled: %+v", status.Node, *status.Move)
		case status.Epoch != first.Epoch:
			return fmt.Errorf("%s is at epoch %d, and %s at %d", first.Node, first.Epoch, status.Node, status.Epoch)
		}
	}
	return nil
}

// Eventually waits until check returns nil.
func (c *Cluster) Eventually(check func(context.Context) error) {
	c.t.Helper()
	c.must(func(ctx context.Context) error {
		backoff := tasks.Backoff{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}
		for {
			if err := check(context.WithoutCancel(ctx)); err == nil || !tasks.Sleep(ctx, backoff.Next(), nil) {
				return err
			}
		}
	})
}
