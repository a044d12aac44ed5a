package pbapi

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// A search passes its entries to emit, a step at a time.
type search func(emit func([]service.Entry) error) (continuation string, err error)

// A listing is a request for buckets, keys or a range of an index, and the form of its answer.
type listing struct {
	bucketType string
	timeout    time.Duration
	search     search

	code   riakpb.Code
	stream bool
	// results returns a message that has only these entries, and end one that has all else.
	results func([]service.Entry) proto.Message
	end     func(continuation string, done *bool) proto.Message
}

func (c *conn) list(l listing) error {
	if l.stream {
		return c.listInStream(l)
	}
	return c.listInOneFrame(l)
}

// listInStream keeps the continuation apart from the results, since Riak's Python client would otherwise lose it.
func (c *conn) listInStream(l listing) error {
	continuation, err := c.runListing(l, func(results proto.Message) error {
		return cmp.Or(c.send(l.code, results), c.out.Flush())
	})
	if err != nil {
		return err
	}
	return c.send(l.code, l.end(continuation, new(true)))
}

// listInOneFrame encodes each step by itself, which works because messages that are joined make one message.
func (c *conn) listInOneFrame(l listing) error {
	var pieces [][]byte
	size := 0
	keep := func(message proto.Message) error {
		piece, err := proto.Marshal(message)
		pieces, size = append(pieces, piece), size+len(piece)
		if size > maxUnstreamedBytes {
			return refuse("the results are over the limit of %d bytes for one frame; ask for a stream, or for pages", maxUnstreamedBytes)
		}
		return cmp.Or(err, c.request.Hold(int64(len(piece))))
	}
	continuation, err := c.runListing(l, keep)
	if err == nil {
		err = keep(l.end(continuation, nil))
	}
	if err != nil {
		return err
	}
	return c.sendPieces(l.code, pieces)
}

// runListing tries again only until the first result, which a second try would repeat.
func (c *conn) runListing(l listing, emit func(proto.Message) error) (continuation string, err error) {
	started := false
	err = c.persist(l.timeout, always, func(time.Duration) (err error) {
		continuation, err = l.search(func(entries []service.Entry) error {
			started = true
			return emit(l.results(entries))
		})
		if err != nil && started {
			return failureOf(err)
		}
		return err
	})
	return continuation, noSuchType(err, l.bucketType)
}
