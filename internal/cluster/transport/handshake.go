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

	"github.com/kvd/kvd/internal/base/codec"
	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

const (
	// magic opens both directions of every connection. An HTTP server takes it
	// for a bad request line and answers at once, which gives that mistake away.
	magic = "kvd\r\n"

	minVersion = 2
	maxVersion = 2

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
	MinVersion uint16  `msgpack:"min"`
	MaxVersion uint16  `msgpack:"max"`
	Purpose    purpose `msgpack:"purpose"`
	Lane       Lane    `msgpack:"lane"`
	// Process is the dialer.
	Process `msgpack:",inline"`
	To      ring.NodeID `msgpack:"to"` // zero: any node of the cluster
	// ToName is the name of To, if the dialer has it for a member.
	ToName string `msgpack:"name"`
	// Seen is the latest heartbeat that the dialer has seen of To.
	Seen witness.Heartbeat `msgpack:"seen"`
}

// CarriesFrames reports whether the rest of the connection is frames of h.Lane.
func (h Hello) CarriesFrames() bool { return h.Purpose == forFrames }

// answer is the listener's first frame, after magic.
type answer struct {
	Version uint16 `msgpack:"version"`
	// Refusal completes a sentence whose subject is the listener.
	Refusal string `msgpack:"refusal"`
	// Process is the listener.
	Process `msgpack:",inline"`
	// Seen is the latest heartbeat that the listener has seen of the dialer.
	Seen witness.Heartbeat `msgpack:"seen"`
	// Original, if set, is the address of an older process with the dialer's identity.
	Original string `msgpack:"original"`
}

// notInCluster is the one refusal that is part of a normal join.
const notInCluster = "is not in a cluster yet"

var (
	errNoCluster = errors.New("this node " + notInCluster)
	errHTTP      = errors.New("speaks HTTP")
	errNotKvd    = errors.New("does not speak kvd's peer protocol")
)

// refusal gives the reason why a listener in the cluster can have nothing to do with h's dialer, or nothing.
func (h Hello) refusal(cluster ring.ClusterID) string {
	switch {
	case h.MinVersion > maxVersion || h.MaxVersion < minVersion:
		return fmt.Sprintf("speaks protocol versions %d to %d, not %d to %d; stop all nodes, upgrade the older ones, and start them again",
			minVersion, maxVersion, h.MinVersion, h.MaxVersion)
	case h.Purpose == forAsk:
		return ""
	case h.Purpose != forFrames && h.Purpose != forStream, h.Lane >= laneCount, h.ID == 0,
		h.Addr != "" && checkAddr(h.Addr) != nil:
		return "cannot make sense of the handshake"
	case cluster == 0:
		return notInCluster
	case h.Cluster != cluster:
		return fmt.Sprintf("belongs to another cluster (%v, not %v)", cluster, h.Cluster)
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
	_, err := h.introduce(conn, addr)
	return err
}

// introduce also returns the answer, even if that is a refusal.
func (h Hello) introduce(conn net.Conn, addr string) (answer, error) {
	if _, err := conn.Write(opening(h)); err != nil {
		return answer{}, fmt.Errorf("no handshake with %s: %w", addr, err)
	}
	a, err := readOpening[answer](conn)
	switch {
	case errors.Is(err, errHTTP):
		return answer{}, &refusedError{addr, "is an HTTP port; give the node's peer address instead"}
	case errors.Is(err, errNotKvd):
		return answer{}, &refusedError{addr, errNotKvd.Error() + "; check the address"}
	case err != nil:
		return answer{}, fmt.Errorf("no handshake with %s, which may demand other credentials: %w", addr, err)
	case a.Refusal != "":
		return a, &refusedError{addr, printable(a.Refusal)}
	case a.Version < h.MinVersion || a.Version > h.MaxVersion:
		return answer{}, &refusedError{addr, fmt.Sprintf("chose protocol version %d, which this node does not speak", a.Version)}
	}
	return a, nil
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
func (t *Transport) connect(ctx context.Context, addr string, h Hello) (net.Conn, answer, error) {
	h.MinVersion, h.MaxVersion = minVersion, maxVersion
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := t.network.Dial(ctx, addr)
	if err != nil {
		return nil, answer{}, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	keep := closeWhenDone(ctx, conn)
	if t.secure != nil {
		var secured net.Conn
		secured, err = t.secure(ctx, conn, true)
		if err == nil {
			conn = secured
		} else if _, broken := errors.AsType[*net.OpError](err); !broken && !errors.Is(err, io.EOF) {
			err = &refusedError{addr, "is not trusted: " + err.Error()}
		}
	}
	var a answer
	if err == nil {
		h.Uptime = time.Since(t.started) // the dial may have taken seconds
		a, err = h.introduce(conn, addr)
	}
	if !keep() {
		err = fmt.Errorf("no handshake with %s: %w", addr, ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, a, err
	}
	return conn, a, nil
}

// connectPeer is connect behind the cluster check. It waits for Serve, which
// supplies the cluster ID, and returns the ID that the connection is good for.
func (t *Transport) connectPeer(ctx context.Context, addr string, h Hello) (net.Conn, ring.ClusterID, error) {
	select {
	case <-t.serving:
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	h.Process = t.Process()
	if h.Cluster == 0 {
		return nil, 0, errNoCluster
	}
	h.ToName, h.Seen = t.handlers.Name(h.To), t.witness.Seen(h.To)
	conn, a, err := t.connect(ctx, addr, h)
	if refused, ok := errors.AsType[*refusedError](err); ok && refused.reason != notInCluster {
		t.warnings.warn("cannot connect to a peer", refused.Error())
	}
	switch {
	case a.Cluster != h.Cluster:
	case a.Original != "":
		t.handlers.Cloned(&CloneError{printable(a.Original)})
	case a.ID != h.To:
		// Members may have swapped addresses, so whoever answers is worth knowing.
		t.Found(a.ID, a.Addr)
	}
	if err != nil {
		return nil, 0, err
	}
	if err := t.witness.Check(ctx, a.ID, a.Seen); err != nil {
		_ = conn.Close()
		return nil, 0, err
	}
	return conn, h.Cluster, nil
}

func closeWhenDone(ctx context.Context, conn net.Conn) (keep func() bool) {
	return context.AfterFunc(ctx, func() { _ = conn.Close() })
}
