package pbapi

import (
	"context"
	"time"
)

// A watch reads ahead during a request that may take long, to learn whether its client has gone.
type watch struct {
	connected context.Context
	cancel    context.CancelFunc
	ended     chan struct{}
}

// whileConnected returns a context that ends if the client closes the connection. The request
// must have been received whole. Most never call this, and so cost no second goroutine.
func (c *conn) whileConnected() context.Context {
	if c.watch != nil {
		return c.watch.connected
	}
	w := &watch{ended: make(chan struct{})}
	w.connected, w.cancel = context.WithCancel(c.running)
	c.watch = w
	_ = c.socket.SetReadDeadline(time.Time{})
	go func() {
		defer close(w.ended)
		// The start of another request stays in the buffer.
		if _, err := c.in.Peek(1); err != nil {
			w.cancel()
		}
	}()
	return w.connected
}

// endWatch gives the reading of the connection back to its own goroutine.
func (c *conn) endWatch() {
	if c.watch == nil {
		return
	}
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
	<-c.watch.ended
	c.watch.cancel()
	c.watch = nil
}
