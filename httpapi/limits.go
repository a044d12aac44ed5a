package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

// MaxHeaderBytes bounds a request's headers. Set it on the http.Server.
const MaxHeaderBytes = 256 << 10

// Limits on one request.
const (
	maxJSONBytes = 64 << 10 // properties, or a change to the cluster
	// maxBufferedBytes is how much of an unstreamed query is held back, so that a failure can still be a status.
	maxBufferedBytes = 1 << 20
	// firstBufferBytes is the size at which the buffer for a body starts. It grows only as bytes
	// arrive, so a large Content-Length alone cannot take the node's memory.
	firstBufferBytes = 16 << 10

	defaultChangeTimeout = 30 * time.Second // a change may have to queue behind others
	// maxTransferTime bounds how long a slow client keeps its place
	// while it sends a body, and again while it receives one.
	maxTransferTime = 2 * time.Minute
)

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
			if err := c.request.Hold(size - int64(cap(b))); err != nil {
				return nil, err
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
