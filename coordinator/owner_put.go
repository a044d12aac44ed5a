package coordinator

import (
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
)

// An ownerPut is the coordinating owner's part in a write: it mints, then replicates.
// Having minted it never forwards; under a newer epoch its round sends the same
// copy to the new owners.
type ownerPut struct {
	write *wire.Write
	want  Quorums
	chain []wire.Hop

	mintTag   uint32
	replicate *round

	answer *wire.Answer
}

func (o *ownerPut) step(e *env, reply peer.Reply) bool {
	if o.replicate == nil {
		if o.mintTag == 0 {
			o.mintTag = e.newTag()
			e.effects = append(e.effects, effect{tag: o.mintTag, mint: o.write})
		}
		if reply.Tag != o.mintTag {
			return false // a mint is always answered, even after the time is up
		}
		switch body := reply.Body.(type) {
		case *wire.Refusal:
			o.answer = &wire.Answer{Chain: o.chain, Refusal: body}
			return true
		case *wire.Found:
			o.replicateCopy(body.Copy)
		}
	}
	ended := o.replicate.step(e, reply)
	if !ended {
		return false
	}
	o.answer = &wire.Answer{Chain: o.chain, Minted: true, Sloppy: o.replicate.sloppy, Refusal: o.replicate.failure}
	return true
}

// replicateCopy replicates a copy in which the write has its dot.
func (o *ownerPut) replicateCopy(minted wire.Copy) {
	store := wire.Store{Key: o.write.Key, Request: o.write.Sibling.Stamp.Request, Began: o.write.Began, Copy: minted, Bulk: o.write.Bulk}
	if o.write.Sibling.Content == nil {
		store.Purpose = wire.Delete
	}
	o.replicate = storeRound(store, o.want)
}
