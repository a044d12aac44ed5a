package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
)

const (
	eventStreamType = "text/event-stream"
	lastEventID     = "Last-Event-Id"
	// reconnectSoon tells an EventSource to pause for a second before it reconnects.
	reconnectSoon = "retry: 1000\n"

	// An idle stream gets a new cursor this often, unless it asks otherwise. Each costs a round of all members.
	defaultStreamWait = time.Minute
	minStreamWait     = time.Second
	// keepAliveEvery is below the time after which common proxies close a silent connection.
	keepAliveEvery = 20 * time.Second
)

func (c *call) wantsEvents() bool {
	return slices.ContainsFunc(c.r.Header["Accept"], func(accept string) bool { return strings.Contains(strings.ToLower(accept), eventStreamType) })
}

// streamChanges sends poll after poll as server-sent events, until one fails or the reader goes.
func (c *call) streamChanges(ctx context.Context, follow service.Follow) error {
	out := &output{call: c}
	send := func(events []byte) error {
		defer c.watchDelivery(ctx, len(events))()
		return out.chunk(eventStreamType, events)
	}
	idleWait := max(cmp.Or(follow.Wait, defaultStreamWait), minStreamWait)
	follow.Wait = 0                         // the reader gets its status, and a place to come back to, at once
	c.header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	for events := opening(follow.Since); ; events = nil {
		stopKeepAlive := every(keepAliveEvery, func() {
			if out.started() {
				_ = send([]byte(":\n\n")) // a write that fails ends the request's context
			}
		})
		var caughtUp bool
		err := c.poll(ctx, follow, func(page api.Changes) {
			events, follow.Since, caughtUp = appendEvents(events, page), page.Cursor, page.CaughtUp
		})
		stopKeepAlive()
		switch {
		case err != nil && !out.started():
			return err
		case err != nil:
			f := failureOf(err)
			c.logFailure(c.caller.ID, f.status, f.cause)
			_ = send(errorEvent(f))
			return nil
		case send(events) != nil:
			return nil //nolint:nilerr // the reader has gone, and is told nothing
		}
		follow.Wait = api.NextWait(caughtUp, idleWait)
	}
}

// opening begins a stream. It repeats the reader's cursor, because by the standard an
// event without an ID erases the one that the reader had from an earlier connection.
func opening(since string) []byte {
	if since == "" || since == api.SinceNow {
		return []byte(reconnectSoon + "\n")
	}
	return []byte(reconnectSoon + "id: " + since + "\n\n")
}

// appendEvents appends an event for each change, and then one for the cursor. Only that one has an
// ID, so wherever the connection breaks, the reader has had all that its last ID covers.
func appendEvents(b []byte, page api.Changes) []byte {
	for _, e := range page.Changes {
		inlineValues(e)
		b = append(appendLine(append(b, "data: "...), e), '\n')
	}
	page.Changes = nil
	return append(appendLine(append(b, "event: cursor\nid: "+page.Cursor+"\ndata: "...), page), '\n')
}

func errorEvent(f *failure) []byte {
	return append(appendLine([]byte(reconnectSoon+"event: error\ndata: "), api.StreamError{Status: f.status, Error: f.cause}), '\n')
}

// failReconnection reports a passing failure as an event, if the request is that of a stream which
// reconnects. After any status but 200 an EventSource gives up for good, as it should after a 410.
func (c *call) failReconnection(f *failure) (reported bool) {
	if f.status != http.StatusServiceUnavailable || c.r.Method != http.MethodGet || c.r.Header[lastEventID] == nil || !c.wantsEvents() {
		return false
	}
	since := c.r.Header.Get(lastEventID) // a header has no line break
	c.send(http.StatusOK, eventStreamType, opening(since), errorEvent(f))
	return true
}
