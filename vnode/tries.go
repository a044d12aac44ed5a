package vnode

import (
	"context"
	"slices"
	"sync"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// This file is an owner's part in keeping the tries of a keyed last-write-wins write from undoing
// a conditional write that has replaced one of them. The lookup, in package coordinator, explains how.

// maxPendingTries bounds the requests whose tries a vnode remembers. Most last only until their write is stored.
const maxPendingTries = 1024

// tries holds, in memory, the stamps of the requests that have asked for a receipt and have yet to get one.
//
// What is not after the last sweep's mark counts for nothing. Those tries have ended, and every owner has a receipt for any that was minted.
type tries struct {
	mu      sync.Mutex
	pending map[object.RequestID]stamps
	// forgot is no earlier than the stamp of any try that pending may lack.
	forgot vclock.Time
}

type stamps struct{ first, latest vclock.Time }

// add notes a try. It returns 0 if no other came before it, and otherwise a time that is no earlier than the first one's stamp.
func (t *tries) add(request object.RequestID, stamp, swept vclock.Time) (rival vclock.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil || len(t.pending) >= maxPendingTries {
		t.forgot, t.pending = t.latestLocked(), map[object.RequestID]stamps{}
	}
	known := t.pending[request]
	if known.latest <= swept {
		known.first = stamp
	}
	t.pending[request] = stamps{known.first, max(known.latest, stamp)}
	if known.first != stamp {
		rival = known.first
	}
	if t.forgot > swept {
		rival = max(rival, t.forgot)
	}
	return rival
}

func (t *tries) has(request object.RequestID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, pending := t.pending[request]
	return pending
}

// remove drops a request for which the vnode has a durable receipt.
func (t *tries) remove(request object.RequestID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pending, request)
}

func (t *tries) forget(upTo vclock.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.forgot = max(t.forgot, upTo)
}

// latest returns a time that is no earlier than the stamp of any try of which the vnode's rows may show nothing.
func (t *tries) latest() vclock.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.latestLocked()
}

func (t *tries) latestLocked() vclock.Time {
	latest := t.forgot
	for _, known := range t.pending {
		latest = max(latest, known.latest)
	}
	return latest
}

// MissedTries tells the vnode of a partition that there may have been tries, stamped up to a time, that it knows nothing of.
func (h *Host) MissedTries(p ring.Partition, upTo vclock.Time) { h.vnode(p).tries.forget(upTo) }

// noteTry must come before the try's receipts are read. It returns what Found.Rival says.
func (v *vnode) noteTry(ctx context.Context, m *wire.Read) (rival vclock.Time, err error) {
	// After this, the next start is at a later time than the stamp.
	if err := v.cfg.Clock.Reserve(ctx, m.Stamp); err != nil {
		return 0, err
	}
	rival = v.tries.add(m.Request, m.Stamp, vclock.Time(v.cfg.State().Swept()))
	if !m.Announce {
		return rival, nil
	}
	var commit *storage.Commit
	err = v.locked(ctx, writeLimits{bulk: m.Bulk}, func() error {
		old, err := v.latest(ctx, receiptRow(m.Key, announcementOf(m.Request)))
		if err != nil {
			return err
		}
		// Another owner may have stored this announcement and lost it, so the two would not make a majority.
		rival = max(rival, v.forgotPromises)
		announced := receiptSet{old.request: old.Dots}
		announced.add(old.request, vclock.Dot{Actor: announcer, Time: m.Stamp})
		c := v.change()
		c.put(old, record{Dots: announced[old.request]})
		commit, err = c.submit()
		return err
	})
	if err != nil {
		return 0, err
	}
	return rival, commit.Wait(ctx)
}

// endTries lets a merge, once it is durable, take the place of the tries for which it leaves a receipt.
func (v *vnode) endTries(m mergeResult) {
	for request, dots := range m.receipts {
		if v.tries.has(request) && len(receiptsIn(m.row.Object, request, dots)) > 0 {
			m.commit.Then(func(err error) {
				if err == nil {
					v.tries.remove(request)
				}
			})
		}
	}
}

// An announcement is stored as a receipt, so it moves, is repaired and is forgotten as one. Its
// dots have the announced stamps for times, and it goes under an ID that no write has.
const announcer vclock.Actor = 1

func announcementOf(request object.RequestID) object.RequestID {
	slices.Reverse(request[:])
	return request
}

// retried returns the latest stamp that has been announced for a retry of one of o's writes, or 0.
// It takes a function that fills in a row.
func (v *vnode) retried(ctx context.Context, key object.Key, o object.Object, fill func(context.Context, row) (row, error)) (latest vclock.Time, err error) {
	for _, s := range o.Siblings {
		if !s.Restampable() {
			continue
		}
		r, err := fill(ctx, receiptRow(key, announcementOf(s.Stamp.Request)))
		if err != nil {
			return 0, err
		}
		for _, d := range r.Dots {
			latest = max(latest, d.Time)
		}
	}
	// Reading may have found that one has been lost.
	return latest, v.checkWhole()
}
