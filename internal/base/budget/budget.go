// Package budget bounds the memory that large records take on their way through a node.
//
// Work on small records reserves nothing and never waits here. Other work reserves its
// bytes before it allocates them, and waits in order of arrival until they are free.
//
// Waiting cannot deadlock, for two reasons. An operation has at most one reservation in
// a budget, and gives that up before it waits for a larger one. And the budgets form two
// levels: an operation that holds a coordinator's or a transfer's budget may wait for a
// replica on any node, but one that holds a replica's waits only for a disk or a socket.
package budget

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

const (
	// Small is the size of the largest record that is handled without a reservation.
	Small = 256 << 10
	// maxMedium is the largest reservation in the medium queue. It keeps a read of
	// 1 MiB from waiting behind reads of 16 MiB.
	maxMedium = 4 << 20

	// These bound the operations that wait. They are well under a node's limit on
	// requests, so that those which wait here cannot use up the places of the others.
	maxMediumWaiters = 2048
	maxLargeWaiters  = 512

	// The reads in progress share allowanceBytes, but each gets at least minAllowance.
	allowanceBytes = 8 << 20
	minAllowance   = 8 << 10

	// WriteCopies is how often a record is in memory while it is written: as it
	// was read, as it is queued for the disk, and in the storage engine's buffer.
	WriteCopies = 3
)

// ErrFull says that the bytes did not come free in time, or that too many are waiting for them.
var ErrFull = errors.New("too many large values are in memory; try again shortly")

// A Budget is an amount of memory that operations share.
type Budget struct {
	medium, large queue
	allowances    atomic.Int64
}

type queue struct {
	bytes      *semaphore.Weighted
	size       int64
	waiters    atomic.Int64
	maxWaiters int64
}

// New returns a budget with so many bytes for reservations of up to 4 MiB, and so many for larger ones.
func New(medium, large int64) *Budget {
	return &Budget{
		medium: queue{bytes: semaphore.NewWeighted(medium), size: medium, maxWaiters: maxMediumWaiters},
		large:  queue{bytes: semaphore.NewWeighted(large), size: large, maxWaiters: maxLargeWaiters},
	}
}

// A Reservation is what one operation holds of a budget. The zero value holds nothing.
type Reservation struct {
	queue      *queue
	bytes      int64
	allowances *atomic.Int64
}

// Allow starts a read whose size is unknown. It returns how large a record the read may
// take without waiting, which is less when many are in progress: 256 KiB for the first 32,
// and 8 KiB from the 1024th on. Even 4096 reads are thus allowed only 60 MiB together.
func (b *Budget) Allow(r *Reservation) (maxBytes int) {
	r.Release()
	r.allowances = &b.allowances
	return int(min(max(allowanceBytes/b.allowances.Add(1), minAllowance), Small))
}

// Reserve releases r, and waits until it can make r hold so many bytes. An operation
// that needs more than the whole budget gets all of it, and so runs alone.
func (b *Budget) Reserve(ctx context.Context, r *Reservation, bytes int) error {
	r.Release()
	q := &b.large
	if bytes <= maxMedium {
		q = &b.medium
	}
	n := min(int64(bytes), q.size)
	waiters := q.waiters.Add(1)
	defer q.waiters.Add(-1)
	if waiters > q.maxWaiters {
		return ErrFull
	}
	err := q.bytes.Acquire(ctx, n)
	if err != nil {
		return ErrFull
	}
	r.queue, r.bytes = q, n
	CollectBefore(bytes)
	return nil
}

// WithSlack returns a little more than a record's size, so that a limit still holds
// for another replica's version of it, or after a small write.
func WithSlack(size int) int { return size + size/32 + 4<<10 }

// Shrink gives back all but so many bytes.
func (r *Reservation) Shrink(bytes int) {
	if excess := r.bytes - int64(bytes); excess > 0 {
		r.bytes -= excess
		r.queue.bytes.Release(excess)
	}
}

// Release gives back all that r holds. It may be called again.
func (r *Reservation) Release() {
	r.Shrink(0)
	if r.allowances != nil {
		r.allowances.Add(-1)
	}
	*r = Reservation{}
}

// MoveTo releases to, and hands it what r holds.
func (r *Reservation) MoveTo(to *Reservation) {
	to.Release()
	*to, *r = *r, Reservation{}
}
