package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/semaphore"
)

// MaxHeaderBytes bounds a request's headers. Set it on the http.Server.
const MaxHeaderBytes = 256 << 10

// Limits on one request.
const (
	defaultMaxValueBytes = 16 << 20
	maxJSONBytes         = 64 << 10 // properties, or a change to the cluster
	maxIndexTermBytes    = 1 << 10
	maxIndexRowsBytes    = 64 << 10           // name, term and key of each row of one value
	maxMetadataBytes     = 2 * MaxHeaderBytes // of a value in a batch: room for all that headers can store
	maxRegexBytes        = 4 << 10
	// maxBufferedBytes is how much of an unstreamed query is held back, so that a failure can still be a status.
	maxBufferedBytes = 1 << 20
	maxBatchWorkers  = 128

	defaultTimeout       = 5 * time.Second
	defaultChangeTimeout = 30 * time.Second // a change may have to queue behind others
	maxTimeout           = 60 * time.Second
	// maxTransferTime bounds how long a slow client keeps its place in a lane
	// while it sends a body, and again while it receives one.
	maxTransferTime = 2 * time.Minute
)

// Limits on all the requests in flight.
const (
	maxDataRequests      = 4096
	maxQueries           = 256 // of those; each holds a page from every member
	maxAdminRequests     = 64
	maxBodyBytesInFlight = 256 << 20
	// firstBufferBytes is all that a client gets for merely announcing a body.
	firstBufferBytes = 16 << 10
)

// A lane bounds one class of requests. It refuses the excess and queues nothing.
type lane struct {
	requests, bodyBytes *semaphore.Weighted
}

func newLane(requests, bodyBytes int64) lane {
	return lane{semaphore.NewWeighted(requests), semaphore.NewWeighted(bodyBytes)}
}

// admitted runs handle with a place in l, and then gives back all that it held.
func (c *call) admitted(l lane, handle handler) error {
	if !l.requests.TryAcquire(1) {
		return overloaded("requests")
	}
	c.lane = l
	defer func() {
		l.bodyBytes.Release(c.heldBytes)
		l.requests.Release(1)
	}()
	return handle(c)
}

// hold counts bytes against the lane until the call ends, if it has room for them.
func (c *call) hold(bytes int64) bool {
	ok := c.lane.bodyBytes.TryAcquire(bytes)
	if ok {
		c.heldBytes += bytes
	}
	return ok
}

// body reads the request's body into a buffer that doubles as bytes arrive.
func (c *call) body(limit int64) ([]byte, error) {
	most := c.r.ContentLength
	if most > limit {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body has %d bytes; the limit is %d", most, limit)
	}
	if most < 0 {
		most = limit + 1
	}
	b := []byte{}
	for int64(len(b)) < most {
		if len(b) == cap(b) {
			size := min(max(2*int64(cap(b)), firstBufferBytes), most)
			if !c.hold(size - int64(cap(b))) {
				return nil, overloaded("bytes of request bodies")
			}
			b = append(make([]byte, 0, size), b...)
		}
		n, err := c.r.Body.Read(b[len(b):cap(b)])
		b = b[:len(b)+n]
		if errors.Is(err, io.EOF) && int64(len(b)) >= c.r.ContentLength {
			break
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, refuse(http.StatusRequestTimeout, "the body did not arrive within %v", maxTransferTime)
		}
		if err != nil {
			return nil, badRequest("the body broke off after %d bytes: %v", len(b), err)
		}
	}
	if int64(len(b)) > limit {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", limit)
	}
	return b, nil
}

// limitReceiving starts the client's time to send its body. Without a body,
// net/http is already watching for a hang-up and would take the deadline for one.
func (c *call) limitReceiving() {
	if c.r.ContentLength != 0 {
		// Only a writer without a socket, which cannot stall, has no deadlines.
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(maxTransferTime))
	}
}

// limitSending starts the client's time to receive the response.
func (c *call) limitSending() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(maxTransferTime))
}
