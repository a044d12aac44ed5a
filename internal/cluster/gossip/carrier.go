package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/kvd/kvd/internal/cluster/transport"
)

const (
	// placeholder is every node's address as far as memberlist knows, and is
	// never dialed. The carrier routes by name, so host names work.
	placeholder = "127.0.0.1:1"
	// formerName is the seed that stands for Config.Former.
	formerName = "former"
	// maxPings is more pings than are ever unanswered at once.
	maxPings = 128
)

var errNeedsName = errors.New("gossip is routed by name, not by address")

func seedName(i int) string { return "seed-" + strconv.Itoa(i) }

// carrier is the memberlist.NodeAwareTransport over the peer transport.
type carrier struct {
	open      context.Context // ends at Close, before Shutdown
	transport *transport.Transport
	seeds     map[string]string // addresses by seedName
	from      *net.TCPAddr
	// Both are unbuffered, so that nothing is left in them at Shutdown.
	packets chan *memberlist.Packet
	streams chan net.Conn
	inbound sync.WaitGroup

	mu     sync.Mutex
	pings  []uint32 // the sequence numbers of the latest
	closed bool
}

func newCarrier(open context.Context, cfg Config) *carrier {
	c := &carrier{
		open:      open,
		transport: cfg.Transport,
		seeds:     map[string]string{formerName: cfg.Former},
		from:      net.TCPAddrFromAddrPort(netip.MustParseAddrPort(placeholder)),
		packets:   make(chan *memberlist.Packet),
		streams:   make(chan net.Conn),
	}
	for i, addr := range cfg.Seeds {
		c.seeds[seedName(i)] = addr
	}
	return c
}

func (c *carrier) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return c.from.IP, c.from.Port, nil
}
func (c *carrier) PacketCh() <-chan *memberlist.Packet       { return c.packets }
func (c *carrier) StreamCh() <-chan net.Conn                 { return c.streams }
func (c *carrier) WriteTo([]byte, string) (time.Time, error) { return time.Time{}, errNeedsName }
func (c *carrier) DialTimeout(string, time.Duration) (net.Conn, error) {
	return nil, errNeedsName
}

func (c *carrier) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	if seq, ok := pingIn(packet); ok {
		c.mu.Lock()
		c.pings = append(c.pings[max(0, len(c.pings)+1-maxPings):], seq)
		c.mu.Unlock()
	}
	// After the ping is recorded: either Shutdown answers it, or it fails here.
	if err := c.open.Err(); err != nil {
		return time.Time{}, err
	}
	n, ok := parseName(to.Name)
	if !ok {
		return time.Time{}, fmt.Errorf("%q names no node", to.Name)
	}
	c.transport.Send(n.id, transport.Gossip, packet, nil)
	return time.Now(), nil
}

func (c *carrier) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(c.open, timeout)
	defer cancel()
	if addr, ok := c.seeds[to.Name]; ok {
		conn, err = c.transport.OpenStreamAt(ctx, addr)
	} else if n, ok := parseName(to.Name); ok {
		conn, err = c.transport.OpenStream(ctx, n.id)
	} else {
		err = fmt.Errorf("%q names no node", to.Name)
	}
	if err != nil {
		return nil, err
	}
	return c.handOver(conn), nil
}

// enter counts in one piece of inbound work, unless gossip has been closed.
func (c *carrier) enter() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return false
	}
	c.inbound.Add(1)
	return true
}

func (c *carrier) packet(packet []byte) {
	if c.enter() {
		defer c.inbound.Done()
		c.ingest(packet)
	}
}

// ingest returns once memberlist has finished with the packet before this one.
func (c *carrier) ingest(packet []byte) {
	c.packets <- &memberlist.Packet{Buf: packet, From: c.from, Timestamp: time.Now()}
}

func (c *carrier) stream(conn net.Conn) {
	if c.enter() {
		defer c.inbound.Done()
		stream := c.handOver(conn)
		c.streams <- stream
		<-stream.closed
	}
}

// Shutdown runs while memberlist still reads its channels. It answers the
// latest pings itself, because memberlist has no way to interrupt a probe,
// whose goroutine would outlive Close by up to eight seconds.
func (c *carrier) Shutdown() error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.inbound.Wait()
	c.ingest(nil) // the last real packet may have asked for one more ping
	c.mu.Lock()
	pings := c.pings
	c.pings = nil
	c.mu.Unlock()
	for _, seq := range pings {
		c.ingest(ack(seq))
	}
	return nil
}

// streamConn is a stream in memberlist's hands, which Close can take away.
type streamConn struct {
	net.Conn
	closed     chan struct{}
	markClosed func()
}

func (c *carrier) handOver(conn net.Conn) *streamConn {
	closed := make(chan struct{})
	keep := context.AfterFunc(c.open, func() { _ = conn.Close() })
	return &streamConn{conn, closed, sync.OnceFunc(func() {
		keep()
		close(closed)
	})}
}

func (c *streamConn) Close() error {
	defer c.markClosed()
	return c.Conn.Close()
}
