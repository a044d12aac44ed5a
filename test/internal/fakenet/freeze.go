package fakenet

import (
	"context"
	"net"
)

// Freeze makes a host look like a stopped process, until Thaw. Its ports still
// take connections and its connections stay open, but it reads, writes, dials and
// closes nothing. What is sent to it waits in the network, and is not lost.
func (f *Faults) Freeze(name string) {
	thawed := make(chan struct{})
	f.host(name).thawed.CompareAndSwap(nil, &thawed)
}

// Thaw lets a frozen host go on. It does nothing to any other.
func (f *Faults) Thaw(name string) {
	if thawed := f.host(name).thawed.Swap(nil); thawed != nil {
		close(*thawed)
	}
}

// AwaitThaw waits while a host is frozen. It fails only if ctx ends first.
func (f *Faults) AwaitThaw(ctx context.Context, name string) error {
	return f.host(name).awaitThaw(ctx)
}

func (h *host) awaitThaw(ctx context.Context) error {
	thawed := h.thawed.Load()
	if thawed == nil {
		return nil
	}
	select {
	case <-*thawed:
	case <-h.killed:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// A freezableConn stands still while its host is frozen. Like a stopped process,
// it notices a deadline only afterwards.
type freezableConn struct {
	net.Conn
	host *host
}

func (c *freezableConn) pause() { _ = c.host.awaitThaw(context.Background()) }

// Read pauses last, because the freeze may begin while it waits for bytes.
func (c *freezableConn) Read(into []byte) (int, error) {
	defer c.pause()
	return c.Conn.Read(into)
}

func (c *freezableConn) Write(data []byte) (int, error) {
	c.pause()
	return c.Conn.Write(data)
}

func (c *freezableConn) Close() error {
	c.pause()
	return c.Conn.Close()
}
