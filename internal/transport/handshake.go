package transport

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
	"unicode"

	"github.com/kvd/kvd/internal/codec"
	"github.com/kvd/kvd/ring"
)

const (
	// magic opens both directions of every connection. An HTTP server takes it
	// for a bad request line and answers at once, which gives that mistake away.
	magic = "kvd\r\n"

	minVersion = 1
	maxVersion = 1

	maxHello = 4 << 10
	// connectTimeout bounds a dial together with its handshake.
	connectTimeout = 3 * time.Second
)

// purpose is what a connection is for. The values are part of the protocol.
type purpose uint8

const (
	forFrames purpose = iota + 1
	forStream
	forAsk
)

// Hello is the dialer's first frame, after magic.
type Hello struct {
	MinVersion uint16         `msgpack:"min"`
	MaxVersion uint16         `msgpack:"max"`
	Purpose    purpose        `msgpack:"purpose"`
	Lane       Lane           `msgpack:"lane"`
	Cluster    ring.ClusterID `msgpack:"cluster"`
	From       ring.NodeID    `msgpack:"from"`
	To         ring.NodeID    `msgpack:"to"`   // zero: any node of the cluster
	Addr       string         `msgpack:"addr"` // where the dialer listens, if it says
}

// CarriesFrames reports whether the rest of the connection is frames of h.Lane.
func (h Hello) CarriesFrames() bool { return h.Purpose == forFrames }

// answer is the listener's first frame, after magic.
type answer struct {
	Version uint16 `msgpack:"version"`
	// Refusal completes a sentence whose subject is the listener.
	Refusal string `msgpack:"refusal"`
}

// notInCluster is the one refusal that is part of a normal join.
const notInCluster = "is not in a cluster yet"

var (
	errNoCluster = errors.New("this node " + notInCluster)
	errHTTP      = errors.New("speaks HTTP")
	errNotKvd    = errors.New("does not speak kvd's peer protocol")
)

// refusal gives the reason why a listener must turn h away, or nothing.
func (h Hello) refusal(cluster ring.ClusterID, self ring.NodeID, addr string) string {
	switch {
	case h.MinVersion > maxVersion || h.MaxVersion < minVersion:
		return fmt.Sprintf("speaks protocol versions %d to %d, not %d to %d; upgrade the older node",
			minVersion, maxVersion, h.MinVersion, h.MaxVersion)
	case h.Purpose == forAsk:
		return ""
	case h.Purpose != forFrames && h.Purpose != forStream, h.Lane >= laneCount, h.From == 0,
		h.Addr != "" && checkAddr(h.Addr) != nil:
		return "cannot make sense of the handshake"
	case cluster == 0:
		return notInCluster
	case h.Cluster != cluster:
		return fmt.Sprintf("belongs to another cluster (%v, not %v)", cluster, h.Cluster)
	case h.To != 0 && h.To != self:
		return fmt.Sprintf("is a different node (%v, not %v)", self, h.To)
	case h.From == self && h.Addr != addr:
		return fmt.Sprintf("has the same node ID as its caller (%v); never run two copies of a data directory", self)
	}
	return ""
}

// ReadHello reads what a dialer says first.
func ReadHello(r io.Reader) (Hello, error) { return readOpening[Hello](r) }

func opening[T Hello | answer](v T) []byte {
	return AppendFrame([]byte(magic), codec.Append(nil, v))
}

// readOpening reads not one byte beyond the other side's opening.
func readOpening[T Hello | answer](r io.Reader) (T, error) {
	var v T
	start := make([]byte, len(magic))
	if _, err := io.ReadFull(r, start); err != nil {
		return v, err
	}
	if string(start) != magic {
		for http := range strings.SplitSeq("HTTP/,GET ,PUT ,POST ,HEAD ,DELET", ",") {
			if bytes.HasPrefix(start, []byte(http)) {
				return v, errHTTP
			}
		}
		return v, errNotKvd
	}
	frame, err := readFrame(r, maxHello)
	if err != nil {
		return v, err
	}
	if err := codec.Decode(frame, &v); err != nil {
		return v, fmt.Errorf("%w: %w", errNotKvd, err)
	}
	return v, nil
}

// refusedError is a handshake that failed for a reason an operator can fix.
type refusedError struct{ addr, reason string }

func (e *refusedError) Error() string { return e.addr + " " + e.reason }

// Introduce performs the dialer's half of the handshake on a connection to addr.
func (h Hello) Introduce(conn net.Conn, addr string) error {
	if _, err := conn.Write(opening(h)); err != nil {
		return fmt.Errorf("no handshake with %s: %w", addr, err)
	}
	a, err := readOpening[answer](conn)
	switch {
	case errors.Is(err, errHTTP):
		return &refusedError{addr, "is an HTTP port; give the node's peer address instead"}
	case errors.Is(err, errNotKvd):
		return &refusedError{addr, errNotKvd.Error() + "; check the address"}
	case err != nil:
		return fmt.Errorf("no handshake with %s, which may demand other credentials: %w", addr, err)
	case a.Refusal != "":
		return &refusedError{addr, printable(a.Refusal)}
	case a.Version < h.MinVersion || a.Version > h.MaxVersion:
		return &refusedError{addr, fmt.Sprintf("chose protocol version %d, which this node does not speak", a.Version)}
	}
	return nil
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, s)
}

// connect dials addr and introduces this node. The context bounds only that.
func (t *Transport) connect(ctx context.Context, addr string, h Hello) (net.Conn, error) {
	h.MinVersion, h.MaxVersion, h.From, h.Addr = minVersion, maxVersion, t.self, t.addr
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	keep := closeWhenDone(ctx, conn)
	if t.secure != nil {
		var secured net.Conn
		if secured, err = t.secure(ctx, conn, true); err == nil {
			conn = secured
		} else if _, broken := errors.AsType[*net.OpError](err); !broken && !errors.Is(err, io.EOF) {
			err = &refusedError{addr, "is not trusted: " + err.Error()}
		}
	}
	if err == nil {
		err = h.Introduce(conn, addr)
	}
	if !keep() {
		err = fmt.Errorf("no handshake with %s: %w", addr, ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// connectPeer is connect behind the cluster check. It waits for Serve, which
// supplies the cluster ID, and returns the ID that the connection is good for.
func (t *Transport) connectPeer(ctx context.Context, addr string, h Hello) (net.Conn, ring.ClusterID, error) {
	select {
	case <-t.serving:
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	if h.Cluster = t.handlers.Cluster(); h.Cluster == 0 {
		return nil, 0, errNoCluster
	}
	conn, err := t.connect(ctx, addr, h)
	if refused, ok := errors.AsType[*refusedError](err); ok && refused.reason != notInCluster {
		t.warnings.warn("cannot connect to a peer", refused.Error())
	}
	return conn, h.Cluster, err
}

func closeWhenDone(ctx context.Context, conn net.Conn) (keep func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}
