package httpapi

import (
	"context"
	"net/http"
	"time"
)

const (
	// maxUndeliveredBytes is how much of the feed's answers may wait for slow readers, all together.
	maxUndeliveredBytes = 64 << 20
	// deliveryGrace is how long an answer of the feed may take to send before it counts as slow.
	deliveryGrace = time.Second
)

// watchDelivery counts an answer of the feed while it is being sent, until done is called.
//
// A slow reader is cut off if the answers on their way take too much memory, if the node is
// stopping, or if ctx has ended. It loses nothing, since it still has its last cursor.
// So slow readers never make another wait, and what they keep in memory is bounded.
func (c *call) watchDelivery(ctx context.Context, size int) (done func()) {
	c.undelivered.Add(int64(size))
	stop := every(deliveryGrace, func() {
		if c.undelivered.Load() > maxUndeliveredBytes || c.Admin.Ready() != nil || ctx.Err() != nil {
			_ = http.NewResponseController(c.w).SetWriteDeadline(time.Unix(1, 0))
		}
	})
	return func() {
		stop()
		c.undelivered.Add(-int64(size))
	}
}

// every calls f at intervals, and needs no goroutine in between. Once stop has returned, f does not run.
func every(interval time.Duration, f func()) (stop func()) {
	var timer *time.Timer
	turn := make(chan struct{}, 1) // a lock, which f may hold while it waits for a socket
	turn <- struct{}{}
	timer = time.AfterFunc(interval, func() {
		turn <- struct{}{}
		if timer != nil {
			f()
			timer.Reset(interval)
		}
		<-turn
	})
	<-turn
	return func() {
		turn <- struct{}{}
		timer.Stop()
		timer = nil
		<-turn
	}
}
