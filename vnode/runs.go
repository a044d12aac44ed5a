package vnode

import (
	"cmp"
	"slices"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
)

const (
	// A Seq is the number of the node's run, and then so many bits that count within it.
	countBits = 44
	// maxRuns is how many earlier runs a node remembers. One before those it takes for lost.
	maxRuns = 256
)

// runs is the history of one disk's sequence. Each run that has used a log has a random ID,
// since a disk that is put back from an old copy gives its next runs the same numbers again.
type runs struct {
	// earlier has the place at which each earlier run ended, as far as this disk knows.
	earlier []wire.Place
	id      uint64
}

// beginRun records where the last run ended, and returns the Seq after which the new one counts.
func (h *Host) beginRun() (runs, wire.Seq, error) {
	earlier, listErr := meta.Load[[]wire.Place](h.cfg.DB, meta.Runs)
	end, err := meta.Load[wire.Place](h.cfg.DB, meta.Sequence)
	if err := cmp.Or(listErr, err); err != nil {
		return runs{}, 0, err
	}
	if end.Seq != 0 && (len(earlier) == 0 || earlier[len(earlier)-1].Run != end.Run) {
		if state := h.cfg.State(); state != nil {
			end.Epoch = state.Epoch()
		}
		earlier = append(earlier[max(0, len(earlier)+1-maxRuns):], end)
		var b storage.Batch
		meta.Set(&b, meta.Runs, earlier)
		_, err = h.submit(&b)
	}
	return runs{earlier, h.cfg.Random.Uint64()}, (end.Seq>>countBits + 1) << countBits, err
}

func (r runs) place(seq wire.Seq) wire.Place { return wire.Place{Run: r.id, Seq: seq} }

// resume returns where a reader goes on. Within a run of this disk's history it has missed nothing,
// even if the disk has since gone back in time: what the node fetched again, it logged in a later run.
func (r runs) resume(at wire.Place) wire.Seq {
	if at.Run != r.id && !slices.ContainsFunc(r.earlier, func(end wire.Place) bool { return end.Run == at.Run }) {
		return 0
	}
	return at.Seq
}

// Rewound reports whether the node's disk has gone back to a time before it gave a reader a place.
func (h *Host) Rewound(at wire.Place) bool {
	r := h.logs.runs
	return at != wire.Place{} && at.Run != r.id &&
		!slices.ContainsFunc(r.earlier, func(end wire.Place) bool { return end.Run == at.Run && end.Seq >= at.Seq && end.Epoch >= at.Epoch })
}

// submitInSequence queues a batch that uses this run's numbers up to last, which count as drawn only if it succeeds. It needs logs.mu.
func (h *Host) submitInSequence(b *storage.Batch, last wire.Seq) (*storage.Commit, error) {
	logs := &h.logs
	meta.Set(b, meta.Sequence, new(logs.runs.place(last)))
	commit, err := h.submit(b)
	if err == nil {
		logs.last, logs.runSaved = last, true
	}
	return commit, err
}
