package sim

import (
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

// watchSources demands that a new owner does not report its copy complete on the word of an owner
// which said that it may have lost writes. Without those it needs a majority, with all that depart.
func (w *world) watchSources(i int) peer.Tap {
	type source struct {
		id        ring.NodeID
		partition ring.Partition
	}
	var mu sync.Mutex
	soundAt := map[source]ring.Epoch{}
	return func(p peer.Passage) {
		mu.Lock()
		defer mu.Unlock()
		if roots, ok := p.Body.(*wire.Roots); ok && !p.Sent {
			for partition, root := range roots.Roots {
				if s := (source{p.Peer, partition}); !root.Behind {
					soundAt[s] = max(soundAt[s], p.Header.Epoch)
				}
			}
		}
		report, ok := p.Body.(*wire.Progress)
		if !ok || !p.Sent || !report.Complete || report.Layout != p.State.Layout() {
			return
		}
		for _, partition := range p.State.Held(p.Self) {
			at := p.State.Placement(partition)
			unsound := slices.DeleteFunc(slices.Clone(at.Owners), func(id ring.NodeID) bool { return soundAt[source{id, partition}] >= at.Since })
			departs := func(id ring.NodeID) bool { return !slices.Contains(at.Next, id) && p.State.Fate(id) != ring.Removed }
			if slices.Contains(at.Next, p.Self) && (2*len(unsound) >= len(at.Owners) || slices.ContainsFunc(unsound, departs)) {
				w.t.Errorf("%s reports partition %d complete, but has had no sound copy from %v", w.cluster.Machine(i).Name, partition, unsound)
			}
		}
	}
}
