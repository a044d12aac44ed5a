package coordinator

import (
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
)

// A request belongs to the generation that its origin knew when it began. It never goes on in a later one,
// or a value that was read before a drop could be written back after it. It can only start again,
// which a write may do if it is certain to have changed nothing.

// dropped reports whether the key's bucket has left the generation of the request.
func (e *env) dropped(key object.Key) bool { return e.state.Generation(key.Scope()) != e.generation }

// startsAgain reports whether a request that has failed should be run again, in its bucket's new generation.
func (e *env) startsAgain(key object.Key, err *Error) bool {
	return err != nil && err.Reason == Unavailable && !err.MayHaveApplied && !e.expired() && e.dropped(key)
}

func refuseDropped() *wire.Refusal {
	return wire.Refuse(wire.Stale, "the bucket was dropped while the request was under way")
}

// refuseRetry answers a request whose earlier try has reached a generation that is now dropped.
//
// It must not take effect, as that try may have been acknowledged or read. Nor may it be acknowledged: that try
// may have come after the drop, through an owner that had yet to hear of it, and the write would be lost.
func refuseRetry() *wire.Refusal {
	return wire.Refuse(wire.Dropped, "an earlier try of this request was dropped with its bucket, so this one has no effect; to write again, use a new idempotency key")
}
