package transport

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

// A narrowNetwork dials real sockets with small buffers, and counts what becomes of their writes at once.
type narrowNetwork struct {
	TCP
	whole, partial atomic.Int64
}

type narrowSocket struct {
	*socket
	network *narrowNetwork
}

func (n *narrowNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := n.TCP.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	s := narrowSocket{conn.(*socket), n}
	return s, s.SetWriteBuffer(16 << 10)
}

func (s narrowSocket) tryWrite(b []byte) int {
	n := s.socket.tryWrite(b)
	if n == len(b) {
		s.network.whole.Add(1)
	} else if n > 0 {
		s.network.partial.Add(1)
	}
	return n
}

// narrowLink returns a transport that can send to node 2, which reads no further than its frames are taken.
func narrowLink(t *testing.T) (from *Transport, network *narrowNetwork, frames <-chan []byte) {
	t.Helper()
	network = new(narrowNetwork)
	arrived := make(chan []byte)
	listen := func(id ring.NodeID) *Transport {
		port, err := Listen(Config{Network: network, Addr: "127.0.0.1:0", Self: id, Witness: new(witness.Log)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = port.Close() })
		port.Serve(Handlers{
			Cluster: func() ring.ClusterID { return 7 }, Name: func(ring.NodeID) string { return "" },
			Receive: func(_ ring.NodeID, _ Lane, frames ...[]byte) {
				for _, frame := range frames {
					select {
					case arrived <- frame:
					case <-t.Context().Done():
					}
				}
			},
		})
		return port
	}
	from = listen(1)
	from.Learn(2, listen(2).Addr())
	return from, network, arrived
}

// numbered returns a frame of which every part says which one it is.
func numbered(sender, n, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint16([]byte{byte(sender)}, uint16(n)), size/3)
}

func next(t *testing.T, frames <-chan []byte) []byte {
	t.Helper()
	select {
	case frame := <-frames:
		return frame
	case <-time.After(time.Minute):
		t.Fatal("a frame never arrived")
		return nil
	}
}

// quieten waits until a link has no writer, and has it forget that it was crowded.
func quieten(port *Transport) {
	port.mu.RLock()
	l := port.peers[2].links[Requests]
	port.mu.RUnlock()
	for writing := true; writing; time.Sleep(100 * time.Microsecond) {
		l.mu.Lock()
		writing, l.crowded = l.writing, 0
		l.mu.Unlock()
	}
}

func TestAWriteAtOnceThatIsPartialIsFinishedBeforeTheNextFrame(t *testing.T) {
	port, network, frames := narrowLink(t)
	var sent [][]byte
	send := func(size int) {
		sent = append(sent, numbered(0, len(sent), size))
		scratch := bytes.Clone(sent[len(sent)-1])
		port.Send(2, Requests, scratch, func(err error) { t.Error(err) })
		if size <= MaxCopied {
			clear(scratch)
		}
	}
	expectAll := func(from int) {
		for n := from; n < len(sent); n++ {
			if got := next(t, frames); !bytes.Equal(got, sent[n]) {
				t.Fatalf("frame %d has %d bytes, from %x; want %d, from %x", n, len(got), got[:min(3, len(got))], len(sent[n]), sent[n][:3])
			}
		}
	}
	send(3)
	expectAll(0)

	// The peer reads nothing until a write has been cut short. Should one find no room at all, that begins again.
	for taken := len(sent); network.partial.Load() == 0; {
		if len(sent) > 1000 {
			t.Fatal("no write was partial")
		}
		quieten(port)
		whole := network.whole.Load()
		if send(MaxCopied); network.whole.Load() == whole {
			for _, size := range []int{3, 30_000, 3 * batchSize, 3} {
				send(size)
			}
			expectAll(taken)
			taken = len(sent)
		}
	}

	quieten(port)
	send(3)
	expectAll(len(sent) - 1)
}

func TestEachSendersFramesArriveOnceAndInOrder(t *testing.T) {
	const senders, each = 4, 300
	port, _, frames := narrowLink(t)
	size := func(n int) int { return []int{3, 300, 3, 9000, 3, 3, MaxCopied + 3}[n%7] }
	var sending sync.WaitGroup
	defer sending.Wait()
	for sender := range senders {
		sending.Go(func() {
			for n := range each {
				port.Send(2, Requests, numbered(sender, n, size(n)), func(err error) { t.Error(err) })
				if n%3 == 0 {
					time.Sleep(100 * time.Microsecond)
				}
			}
		})
	}

	var count [senders]int
	for range senders * each {
		frame := next(t, frames)
		sender := int(frame[0]) % senders
		if n := count[sender]; !bytes.Equal(frame, numbered(sender, n, size(n))) {
			t.Fatalf("sender %d's frame %d has %d bytes, from %x", sender, n, len(frame), frame[:3])
		}
		count[sender]++
	}
}

func TestABurstHasOnlyWholeFramesWithinTheLimit(t *testing.T) {
	stream := AppendFrame(AppendFrame(AppendFrame(nil, []byte("a")), nil), []byte("too long"))
	r := bufio.NewReader(bytes.NewReader(stream))
	if frames, err := readFrames(nil, r, 4); err != nil || len(frames) != 2 || string(frames[0]) != "a" || len(frames[1]) != 0 {
		t.Fatalf("got %q, %v", frames, err)
	}
	if _, err := readFrames(nil, r, 4); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}
