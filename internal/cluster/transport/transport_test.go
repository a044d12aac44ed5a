package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kvd/kvd/internal/cluster/witness"
	"github.com/kvd/kvd/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

type node struct {
	*Transport

	frames chan []byte
	log    lines
}

func start(t *testing.T, id ring.NodeID, cluster ring.ClusterID) *node {
	t.Helper()
	n := &node{frames: make(chan []byte, 4096), log: make(lines, 64)}
	var err error
	n.Transport, err = Listen(Config{Addr: "127.0.0.1:0", Self: id, Witness: new(witness.Log), Log: slog.New(slog.NewTextHandler(n.log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	n.Serve(Handlers{
		Cluster: func() ring.ClusterID { return cluster },
		Name:    func(ring.NodeID) string { return "" },
		Receive: func(_ ring.NodeID, _ Lane, frames ...[]byte) {
			for _, frame := range frames {
				n.frames <- frame
			}
		},
		Greet: func(_ context.Context, request []byte) []byte { return bytes.Repeat(request, 1<<20) },
	})
	t.Cleanup(func() {
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
	return n
}

func (n *node) mustFail(t *testing.T, to ring.NodeID, reason string) {
	t.Helper()
	failed := make(chan error, 1)
	n.Send(to, Requests, []byte("lost"), func(err error) { failed <- err })
	if err := <-failed; !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %q, want ErrUnreachable and %q", err, reason)
	}
}

func TestFramesArriveInOrderAndTeachTheWayBack(t *testing.T) {
	a, b := start(t, 1, 7), start(t, 2, 7)
	a.Learn(2, b.Addr())
	a.Learn(2, "hearsay:1")
	var sent [][]byte
	for i, size := range []int{0, 1, batchSize - headerSize, batchSize, 5, 3 << 20, 9, 9} {
		sent = append(sent, bytes.Repeat([]byte{byte(i)}, size))
		a.Send(2, Background, sent[i], func(err error) { t.Error(err) })
	}
	for i, want := range sent {
		if got := <-b.frames; !bytes.Equal(got, want) {
			t.Fatalf("frame %d has %d bytes, want %d", i, len(got), len(want))
		}
	}
	b.Send(1, Requests, []byte("reply"), func(err error) { t.Error(err) })
	if got := string(<-a.frames); got != "reply" {
		t.Fatalf("got %q", got)
	}
	a.Forget(2)
	a.mustFail(t, 2, "address is not known")
}

func TestAPeerThatHasBeenForgottenTeachesTheWayBackAgain(t *testing.T) {
	a, b := start(t, 1, 7), start(t, 2, 7)
	a.Learn(2, b.Addr())
	a.Send(2, Requests, []byte("first"), nil)
	<-b.frames
	b.Forget(1)
	for deadline := time.Now().Add(time.Minute); b.Addrs()[1] != a.Addr(); time.Sleep(time.Millisecond) {
		if a.Send(2, Requests, []byte("again"), nil); len(b.frames) > 100 || time.Now().After(deadline) {
			t.Fatal("b takes frames that it cannot answer")
		}
	}
}

func TestBothSidesReportARefusalOnce(t *testing.T) {
	for reason, ids := range map[string]struct {
		node    ring.NodeID
		cluster ring.ClusterID
	}{"belongs to another cluster": {2, 8}, "is a different node": {3, 7}} {
		a, b := start(t, 1, 7), start(t, ids.node, ids.cluster)
		for range 3 {
			a.Found(2, b.Addr())
			a.mustFail(t, 2, reason)
		}
		for _, log := range []lines{a.log, b.log} {
			if len(log) != 1 || !strings.Contains(<-log, reason) {
				t.Errorf("want exactly one line with %q", reason)
			}
		}
		if len(b.frames) > 0 {
			t.Error("a refused peer's frame arrived")
		}
		if learnt, member := b.Addrs()[1] != "", ids.cluster == 7; learnt != member {
			t.Errorf("the caller is of the same cluster: %t, but its address was learnt: %t", member, learnt)
		}
	}
}

func TestMixedUpPortsAreNamed(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	a := start(t, 1, 7)
	_, err := a.Ask(t.Context(), server.Listener.Addr().String(), nil)
	if err == nil || !strings.Contains(err.Error(), "is an HTTP port") {
		t.Errorf("got %v", err)
	}
	response, err := server.Client().Get("http://" + a.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	if body, err := io.ReadAll(response.Body); err != nil || !strings.HasSuffix(string(body), "HTTP port instead.\n") {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestAStrangerMayAsk(t *testing.T) {
	a, b := start(t, 1, 0), start(t, 2, 7)
	reply, err := a.Ask(t.Context(), b.Addr(), []byte("12345678"))
	if err != nil || len(reply) != maxReply {
		t.Fatalf("got %d bytes, %v", len(reply), err)
	}
	if _, err := a.Ask(t.Context(), b.Addr(), []byte("123456789")); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
	if addr := b.Addrs()[1]; addr != "" {
		t.Errorf("a stranger entered the address book as %s", addr)
	}
}

// everywhere binds loopback and claims to have bound all interfaces.
type everywhere struct {
	TCP
	net.Listener
}

func (everywhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 7} }

func (e everywhere) Listen(string) (_ net.Listener, err error) {
	e.Listener, err = e.TCP.Listen("127.0.0.1:0")
	return e, err
}

func TestAnUnspecifiedHostNeedsAdvertise(t *testing.T) {
	if _, err := Listen(Config{Network: everywhere{}, Self: 1}); err == nil || !strings.Contains(err.Error(), "--advertise") {
		t.Fatalf("got %v", err)
	}
	tr, err := Listen(Config{Network: everywhere{}, Advertise: "db1.example:7", Self: 1})
	if err != nil {
		t.Fatal(err)
	}
	if err := tr.Close(); err != nil || tr.Addr() != "db1.example:7" {
		t.Fatalf("advertised %s, closed with %v", tr.Addr(), err)
	}
}
