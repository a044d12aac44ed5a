package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	// drainTimeout is how long an orderly stop waits for the requests in progress.
	drainTimeout = 20 * time.Second
	// abandonAfter is how long a failed node waits for its parts, which may be stuck on its disk.
	abandonAfter = 3 * time.Second
)

var errClosed = errors.New("the node has been stopped")

// Close drains the requests in progress and stops the node, which stays a member.
func (n *Node) Close() error {
	n.Stop(errClosed)
	return n.err
}

// Stop ends the node as a failure would, without draining, unless it is stopping already.
func (n *Node) Stop(cause error) {
	n.Halt(cause)
	<-n.done
}

// Done is closed once the node has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns the failure that stopped the node: nil while it runs, and after Close or leaving.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

func (n *Node) watchDisk(ctx context.Context) {
	select {
	case <-n.DB.Done():
		n.Halt(fmt.Errorf("stopping, as writes can no longer be made durable: %w", n.DB.Err()))
	case <-ctx.Done():
	}
}

// shutDown releases whatever has been assembled.
func (n *Node) shutDown() {
	defer close(n.done)
	cause := context.Cause(n.Running)
	if errors.Is(cause, errClosed) || errors.Is(cause, lifecycle.ErrLeft) {
		n.Gate.Finish(cause)
		n.err = n.release(true)
		return
	}
	n.Gate.Seal(cause)
	n.err = cause
	released := make(chan struct{})
	go func() {
		defer close(released)
		_ = n.release(false) // the cause is the news
	}()
	tasks.Sleep(context.Background(), abandonAfter, released)
}

func (n *Node) release(orderly bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
	defer cancel()
	n.closeListeners(ctx, orderly)
	n.Gate.Seal(context.Cause(n.Running))
	_ = n.Gate.Drain(ctx) // a request that outlasts this fails when its parts go
	if errors.Is(context.Cause(n.Running), errClosed) {
		n.SayGoodbye()
	}
	if n.Gossip != nil {
		n.Gossip.Close(orderly)
	}
	n.Tasks.Stop()
	var errs []error
	if n.Transport != nil {
		errs = append(errs, n.Transport.Close())
	}
	if orderly {
		errs = append(errs, n.Clock.Close(context.WithoutCancel(ctx)))
	}
	if n.DB != nil {
		errs = append(errs, n.DB.Close())
	}
	return errors.Join(errs...)
}

// closeListeners closes both at once, so that neither takes new clients while the other drains.
func (n *Node) closeListeners(ctx context.Context, drain bool) {
	if !drain {
		ctx = tasks.Impatient
	}
	var closing sync.WaitGroup
	if n.server != nil {
		closing.Go(func() { n.server.close(ctx, drain) })
	}
	if n.pb != nil {
		closing.Go(func() { n.pb.Close(ctx) })
	}
	closing.Wait()
}

// WaitLeft returns once the node, which is leaving, has left and stopped.
func (n *Node) WaitLeft(ctx context.Context) error {
	if err := n.AwaitDeparture(ctx); !errors.Is(err, lifecycle.ErrLeft) {
		return err
	}
	<-n.done
	return n.err
}
