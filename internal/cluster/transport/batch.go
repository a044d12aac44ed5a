package transport

import (
	"net"
	"sync"
)

// MaxCopied is the size up to which a frame is copied as it is queued. The bytes of a larger one must not change afterwards.
const MaxCopied = batchSize - headerSize

// An Outgoing is a frame to send.
type Outgoing struct {
	// Frame, followed by all of Rest, is the frame.
	Frame []byte
	Rest  [][]byte
	// Urgent lets the frame into a queue that is full for others. It suits replies,
	// which are either tiny or have had their memory reserved.
	Urgent bool
	// Undelivered, unless nil, is told why a queued frame certainly never left.
	Undelivered func(error)
	// Done, unless nil, is called when a queued frame has been written or given up.
	// Until then the sender accounts for its memory, so the queue does not.
	Done func()
}

// Size returns the bytes of the frame.
func (o *Outgoing) Size() int {
	size := len(o.Frame)
	for _, part := range o.Rest {
		size += len(part)
	}
	return size
}

func (o *Outgoing) queuedBytes() int {
	if o.Done != nil {
		return 0
	}
	return o.Size()
}

// A batch is what leaves at once: small frames copied together, or one large frame that is not worth copying.
type batch struct {
	// buf has been written up to sent. It is followed by large.
	buf   []byte
	sent  int
	large [][]byte

	frames, queuedBytes int
	undelivered         []func(error)
	done                []func()
}

// batches spares an idle link its buffer.
var batches = sync.Pool{New: func() any { return new(batch) }}

func newBatch() *batch { return batches.Get().(*batch) }

func (b *batch) fits(out Outgoing) bool { return b.large == nil && len(b.buf)+out.Size() <= MaxCopied }

// add takes a frame that fits, or any if the batch is empty.
func (b *batch) add(out Outgoing) {
	size := out.Size()
	b.buf = appendHeader(b.buf, size)
	if size > MaxCopied {
		b.large = append([][]byte{out.Frame}, out.Rest...)
	} else {
		b.buf = append(b.buf, out.Frame...)
		for _, part := range out.Rest {
			b.buf = append(b.buf, part...)
		}
	}
	b.frames, b.queuedBytes = b.frames+1, b.queuedBytes+out.queuedBytes()
	if out.Undelivered != nil {
		b.undelivered = append(b.undelivered, out.Undelivered)
	}
	if out.Done != nil {
		b.done = append(b.done, out.Done)
	}
}

// tryWrite writes as much as it can without waiting, and reports whether that was all.
func (b *batch) tryWrite(conn net.Conn) bool {
	if socket, ok := conn.(interface{ tryWrite([]byte) int }); ok && b.large == nil {
		b.sent = socket.tryWrite(b.buf)
		return b.sent == len(b.buf)
	}
	return false
}

func (b *batch) writeTo(conn net.Conn) error {
	err := writeAll(conn, b.buf[b.sent:])
	for _, part := range b.large {
		if err == nil {
			err = writeAll(conn, part)
		}
	}
	return err
}

// release is the last use of a batch, which has been written or given up.
func (b *batch) release() {
	for _, done := range b.done {
		done()
	}
	clear(b.undelivered)
	*b = batch{buf: b.buf[:0], undelivered: b.undelivered[:0]}
	batches.Put(b)
}
