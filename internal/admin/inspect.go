package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vclock"
)

// inspectTimeout is how long an owner has to show its copy.
const inspectTimeout = 3 * time.Second

// Inspect shows each owner's copy of a key as it is, repairing nothing.
func (a *Admin) Inspect(ctx context.Context, key object.Key) (Inspection, error) {
	if err := a.Gate.Err(); err != nil {
		return Inspection{}, err
	}
	state := a.Consensus.State()
	p := state.Locate(key.Hash())
	owners := slices.DeleteFunc(slices.Clone(state.Placement(p).All()), func(id ring.NodeID) bool { return state.Fate(id) == ring.Removed })
	copies, receivers := make([]Copy, len(owners)), gainers(state.Placement(p))
	var merged object.Object
	read := 0
	peer.Gather(ctx, a.Hub, owners, &wire.Inspect{Key: key, Receipts: true}, inspectTimeout, func(from ring.NodeID, found *wire.Found, _ error) bool {
		c := describeCopy(lifecycle.NameIn(state, from), found)
		c.Receiving = slices.Contains(receivers, from)
		copies[slices.Index(owners, from)] = c
		if found != nil {
			merged = merged.Merge(found.Copy.Object)
			if !found.Damaged && !c.Receiving && !a.Hub.Lagging(from) {
				read++
			}
		}
		return true
	})
	found := Inspection{Partition: int(p), Copies: copies}
	switch {
	case len(merged.Shown(a.lastWriteWins(key), a.Clock.Now())) > 0:
		found.State = "value"
	case read <= len(state.Placement(p).Owners)/2:
		found.State = "unknown"
	case merged.Absent():
		found.State = "absent"
	case len(merged.Values()) > 0:
		found.State = "expired"
	default:
		found.State = "deleted"
	}
	return found, nil
}

func (a *Admin) lastWriteWins(key object.Key) bool {
	ofType, _ := a.Props(ring.Scope{Type: key.Type})
	own, _ := a.Props(ring.Scope{Type: key.Type, Bucket: key.Bucket})
	return !service.InForce(key.Type != "", ofType, own).KeepsSiblings()
}

func describeCopy(node string, found *wire.Found) Copy {
	c := Copy{Node: node, State: "no answer", Clock: []string{}, Siblings: []Sibling{}, Receipts: []Receipt{}}
	if found == nil {
		return c
	}
	o := found.Copy.Object
	switch {
	case found.Damaged:
		c.State = "damaged"
	case o.Absent():
		c.State = "absent"
	case o.Deleted():
		c.State = "deleted"
	default:
		c.State = "value"
	}
	floor, entries := o.Clock.Parts()
	if floor != 0 {
		c.Floor = formatTime(floor)
	}
	for _, d := range entries {
		c.Clock = append(c.Clock, formatDot(d))
	}
	for _, s := range o.Siblings {
		sibling := Sibling{Dot: formatDot(s.Dot), Request: s.Stamp.Request.String(), Timestamp: formatTime(s.Stamp.Time), Tombstone: s.Content == nil}
		if s.Content != nil {
			sibling.Bytes = len(s.Content.Value)
		}
		c.Siblings = append(c.Siblings, sibling)
	}
	for _, r := range found.Copy.Receipts {
		c.Receipts = append(c.Receipts, Receipt{Request: r.Request.String(), Dot: formatDot(r.Dot)})
	}
	return c
}

func formatTime(t vclock.Time) string { return t.Wall().Format(time.RFC3339Nano) }

func formatDot(d vclock.Dot) string {
	return fmt.Sprintf("%016x@%s", uint64(d.Actor), formatTime(d.Time))
}
