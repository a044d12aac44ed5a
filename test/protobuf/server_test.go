package protobuf

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/coordinator"
	"github.com/kvd/kvd/internal/base/connlimit"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/pbapi"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/fakenet"
	"github.com/kvd/kvd/test/internal/pbclient"
	"github.com/kvd/kvd/test/internal/rig"
)

// A port is a server of the test's own, in memory, with room for only one connection.
type port struct {
	*pbapi.Server
	t       *testing.T
	network *fakenet.Memory
}

// newPort passes its listener through wrap, unless that is nil.
func newPort(t *testing.T, s *service.Service, wrap func(net.Listener) net.Listener) port {
	network := fakenet.NewMemory()
	listener, err := network.Listen("port:8087")
	must(t, err)
	if wrap != nil {
		listener = wrap(listener)
	}
	server := pbapi.Serve(listener, pbapi.Config{
		Service: s, Name: func() string { return "port" }, Conns: connlimit.New(1, 1), Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(func() { server.Close(t.Context()) })
	return port{server, t, network}
}

// connect returns once the server has done what it can with the connection.
func (p port) connect() client {
	socket, err := p.network.Dial(p.t.Context(), p.Addr())
	must(p.t, err)
	p.t.Cleanup(func() { _ = socket.Close() })
	must(p.t, socket.SetDeadline(time.Now().Add(time.Minute)))
	synctest.Wait()
	return client{pbclient.Over(socket), p.t}
}

func simulatedNode(t *testing.T) *rig.Cluster {
	return newCluster(t, rig.Config{Nodes: 1, Simulated: true})
}

func TestAFullPortClosesAnIdleConnectionAndNoBusyOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, simulatedNode(t).Machine(0).Node().Service(), nil)
		idle, busy := p.connect(), p.connect()
		busy.do(ping, ``)
		idle.isClosed()

		request := frame(t, put, putOf(1))
		busy.write(request[:6])
		newcomer := p.connect()
		time.Sleep(30 * time.Second)
		if conns := p.Counts().Connections; conns != 1 {
			t.Errorf("the port serves %d connections", conns)
		}
		busy.write(request[6:], request)
		must(t, busy.Receive(riakpb.CodePutResponse, nil))
		busy.isClosed()
		newcomer.do(ping, ``)
	})
}

// Clients begin with TLS, a login, a ping or a question about the version, and again on each new connection.
func TestATurnAtAFullPortOutlastsAClientsGreetings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, simulatedNode(t).Machine(0).Node().Service(), nil)
		first, waiting := p.connect(), p.connect()
		for range 4 {
			first.do(ping, ``)
			time.Sleep(100 * time.Millisecond)
		}
		first.do(put, putOf(1))
		for pings := 0; first.Call(riakpb.CodePingRequest, nil, nil) == nil; pings++ {
			if pings > 10 {
				t.Fatal("the turn does not end")
			}
			time.Sleep(100 * time.Millisecond)
		}
		waiting.do(ping, ``)
	})
}

// lateListener's connections pass on what they have read only once they have been closed.
type lateListener struct{ net.Listener }

func (l lateListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	closed := make(chan struct{})
	return &lateConn{conn, closed, sync.OnceFunc(func() { close(closed) })}, err
}

type lateConn struct {
	net.Conn
	closed <-chan struct{}
	close  func()
}

func (c *lateConn) Read(into []byte) (int, error) {
	defer func() { <-c.closed }()
	return c.Conn.Read(into)
}

func (c *lateConn) Close() error {
	defer c.close()
	return c.Conn.Close()
}

// The client gets no answer, so it sends the request again.
func TestARequestThatArrivesAsItsConnectionIsShedIsNotRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := simulatedNode(t)
		p := newPort(t, cluster.Machine(0).Node().Service(), func(l net.Listener) net.Listener { return lateListener{l} })
		shed := p.connect()
		shed.write(frame(t, update, increment))
		p.connect()
		shed.isClosed()
		time.Sleep(time.Second)
		connect(t, cluster).gets(fetch, k+`type:"counter"`, `type:COUNTER`)
	})
}

// manyKeys has so many steps of keys in every bucket. Each step is 1 MiB, and takes 10 ms.
type manyKeys struct {
	service.Coordinator
	steps int
}

func (m manyKeys) Query(ctx context.Context, q coordinator.Query) (coordinator.Page, error) {
	time.Sleep(10 * time.Millisecond)
	page := coordinator.Page{Entries: slices.Repeat([]coordinator.Entry{{Name: strings.Repeat("k", object.MaxKeyBytes)}}, 1<<20/object.MaxKeyBytes)}
	if step := len(q.From) + 1; step < m.steps {
		page.Next = make([]byte, step)
	}
	return page, ctx.Err()
}

func serviceOf(t *testing.T, keys manyKeys) *service.Service {
	n := simulatedNode(t).Machine(0).Node()
	return service.New(service.Config{Coordinator: keys, Cluster: n.Admin, Gate: &n.Gate, Observe: func(service.Observation) {}})
}

const allKeys = `bucket:"b" index:"$bucket" kind:EQUAL `

func TestOnlyAStreamMayPassTheLimitOnOneFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newPort(t, serviceOf(t, manyKeys{steps: 64}), nil).connect()
		const keys = 64 << 20 / object.MaxKeyBytes
		c.isRefused(index, allKeys, "the results are over the limit of 67108864 bytes")
		// Each key has three bytes around it.
		if got := c.do(index, allKeys+`max_results:16372`).(*riakpb.IndexResponse); len(got.Keys) != 16372 {
			t.Errorf("a page just under the limit has %d keys", len(got.Keys))
		}
		got, streamed := c.do(index, allKeys+`stream:true`).(*riakpb.IndexResponse), 0
		for ; !got.GetDone(); must(t, c.Receive(riakpb.CodeIndexResponse, got)) {
			streamed += len(got.Keys)
		}
		if streamed != keys {
			t.Errorf("the stream has %d keys, want %d", streamed, keys)
		}
	})
}

func TestAQueryEndsWhenItsClientHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, serviceOf(t, manyKeys{steps: 100}), nil)
		c := p.connect()
		c.write(frame(t, index, allKeys+`stream:true term_regex:"^none"`))
		time.Sleep(25 * time.Millisecond)
		must(t, c.Close())
		time.Sleep(25 * time.Millisecond)
		if p.Counts().Connections > 0 {
			t.Error("the query goes on")
		}
	})
}

func TestARequestDuringAStreamIsAnsweredAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newPort(t, serviceOf(t, manyKeys{steps: 3}), nil).connect()
		c.write(frame(t, index, allKeys+`stream:true term_regex:"^none"`))
		time.Sleep(15 * time.Millisecond)
		c.write(frame(t, ping, ``))
		must(t, c.Receive(riakpb.CodeIndexResponse, new(riakpb.IndexResponse)))
		must(t, c.Receive(riakpb.CodePingResponse, nil))
	})
}
