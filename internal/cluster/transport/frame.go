package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/kvd/kvd/internal/base/budget"
)

const (
	// MaxFrame is the size of the largest frame.
	MaxFrame = 512 << 20

	headerSize = 4
	// readAhead is how much memory a length may claim before its bytes arrive.
	readAhead = 64 << 10
	// readGrowth is how many times the bytes that have arrived it may claim after that.
	readGrowth = 16
	// batchSize is the most that one write carries.
	batchSize = 64 << 10
	// stallTimeout is how long a peer may accept no byte at all.
	stallTimeout = 10 * time.Second
)

// Lane is a class of frames with its own queue and connection to each peer, so
// that no lane delays another. The values are part of the protocol.
type Lane uint8

const (
	// Requests carries whatever a client may be waiting for.
	Requests Lane = iota
	// Background carries data that moves between replicas, for which no client waits.
	Background
	// Gossip carries the failure detector's packets, to GossipHandlers.
	Gossip
	// Large carries clients' large values, batches and queries, so that single small requests need not wait behind them.
	Large

	laneCount
)

// laneLimits bounds what one lane may cost for each peer.
type laneLimits struct {
	frame        int
	queuedFrames int
	queuedBytes  int // the frame that crosses this limit is still taken
	readBuffer   int
}

func (l Lane) limits() laneLimits {
	switch l {
	case Requests:
		return laneLimits{frame: MaxFrame, queuedFrames: 16384, queuedBytes: 64 << 20, readBuffer: 32 << 10}
	case Large:
		return laneLimits{frame: MaxFrame, queuedFrames: 4096, queuedBytes: 64 << 20, readBuffer: 32 << 10}
	case Background:
		return laneLimits{frame: MaxFrame, queuedFrames: 4096, queuedBytes: 64 << 20, readBuffer: 1 << 10}
	default:
		return laneLimits{frame: 64 << 10, queuedFrames: 128, queuedBytes: 256 << 10, readBuffer: 256}
	}
}

func appendHeader(dst []byte, size int) []byte {
	return binary.BigEndian.AppendUint32(dst, uint32(size))
}

// AppendFrame appends frame to dst as it travels: its length, then its bytes.
func AppendFrame(dst, frame []byte) []byte {
	return append(appendHeader(dst, len(frame)), frame...)
}

// CutFrame splits the first frame off a stream, if all of it is there.
func CutFrame(stream []byte) (frame, rest []byte, ok bool) {
	if len(stream) < headerSize {
		return nil, stream, false
	}
	size, body := binary.BigEndian.Uint32(stream), stream[headerSize:]
	if uint64(size) > uint64(len(body)) {
		return nil, stream, false
	}
	return body[:size:size], body[size:], true
}

// readFrames appends the next frame to frames, and all those that have arrived with it. They share their memory.
func readFrames(frames [][]byte, r *bufio.Reader, limit int) ([][]byte, error) {
	if _, err := r.Peek(1); err != nil {
		return nil, err
	}
	buffered, _ := r.Peek(r.Buffered())
	size := 0
	for frame, _, whole := CutFrame(buffered); whole && len(frame) <= limit; frame, _, whole = CutFrame(buffered[size:]) {
		size += headerSize + len(frame)
	}
	if size == 0 {
		frame, err := readFrame(r, limit)
		return append(frames, frame), err
	}
	for frame, rest, whole := CutFrame(bytes.Clone(buffered[:size])); whole; frame, rest, whole = CutFrame(rest) {
		frames = append(frames, frame)
	}
	_, err := r.Discard(size)
	return frames, err
}

// readFrame reads exactly one frame, growing it only as its bytes arrive.
func readFrame(r io.Reader, limit int) ([]byte, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	claimed := binary.BigEndian.Uint32(header[:])
	if int64(claimed) > int64(limit) {
		return nil, tooLarge(int64(claimed), limit)
	}
	size := int(claimed)
	frame := []byte{}
	for len(frame) < size {
		// The steps are counted back from the full size, so that the last copies little.
		next := size
		for next > max(readAhead, readGrowth*len(frame)) {
			next = (next + readGrowth - 1) / readGrowth
		}
		budget.CollectBefore(next)
		grown := make([]byte, next)
		if _, err := io.ReadFull(r, grown[copy(grown, frame):]); err != nil {
			return nil, err
		}
		frame = grown
	}
	return frame, nil
}

func tooLarge(size int64, limit int) error {
	return fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit)
}

// writeAll writes data for as long as the peer keeps accepting some of it.
func writeAll(conn net.Conn, data []byte) error {
	for len(data) > 0 {
		if err := conn.SetWriteDeadline(time.Now().Add(stallTimeout)); err != nil {
			return err
		}
		n, err := conn.Write(data[:min(len(data), batchSize)])
		if err != nil && (n == 0 || !errors.Is(err, os.ErrDeadlineExceeded)) {
			return err
		}
		data = data[n:]
	}
	return nil
}
