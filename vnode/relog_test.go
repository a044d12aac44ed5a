package vnode

import (
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// renewFeed turns the feed off and on again, and has the log replaced, but not yet filled.
func (r *replica) renewFeed() {
	for _, on := range []string{"false", "true"} {
		r.adopt(r.state.WithProps(testKey.Scope(), map[string]string{ring.ChangesProp: on}))
	}
	must(r.openLog(testKey.Scope(), r.state.Feed(testKey.Scope()).Since))
}

func TestAChangeThatOverlapsTheOpeningOfALogGetsARowInIt(t *testing.T) {
	r := newLoggingReplica(t)
	v := r.vnodeOf(testKey)
	r.ok(v.lock.Do(t.Context(), func() error {
		c := v.change()
		c.put(objectRow(testKey), record{Object: r.elsewhere("v").Object})
		r.renewFeed()
		_, err := c.submit()
		return err
	}))
	r.ok(r.TendLogs(t.Context(), nil))
	if answer := r.changes(wire.GetChanges{Limit: 10}); len(answer.Rows) != 1 || r.logRows() != 1 {
		t.Fatalf("the new log lacks the key: %+v", answer)
	}
}

// The reader is ahead of this node, and already follows the feed for which the next log will be opened.
func TestALogThatHasBeenReplacedAnswersNothing(t *testing.T) {
	r := newLoggingReplica(t)
	ask := wire.GetChanges{Epoch: r.state.Epoch() + 2, Bucket: testKey.Scope(), Limit: 10, Wait: time.Hour}
	r.engine.afterScan = func() {
		r.engine.afterScan = nil
		r.renewFeed()
		r.add("v")
	}
	answer, err := r.Changes(t.Context(), &ask)
	if err == nil {
		t.Fatalf("the old log answers without the new change: %+v", answer)
	}
	r.refused(wire.Stale, err)
}

// A read sees a batch as soon as it is on the disk, which is a moment before its commit is done.
func TestALogDoesNotVouchForAVersionThatAReadMayHaveSeenReplaced(t *testing.T) {
	r := newLoggingReplica(t)
	ask := wire.GetChanges{Epoch: r.state.Epoch(), Bucket: testKey.Scope(), Limit: 10, After: r.changes(wire.GetChanges{}).Through}
	old := r.add("old").Object
	r.ok(r.sync(t.Context()))
	held := make(chan struct{})
	defer close(held)
	r.engine.held.Store(&held)
	r.add("new")
	if rows := must(r.Changes(t.Context(), &ask)).Rows; len(rows) != 1 || rows[0].Version == old.Digest() {
		t.Fatalf("the log vouches for the old version: %+v", rows)
	}
}
