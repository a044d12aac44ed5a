package fakenet_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"

	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/test/internal/fakenet"
)

func TestACutIsOneWayAndSilent(t *testing.T) {
	withPair(t, func(t *testing.T, f *fakenet.Faults, a, b *node) {
		a.send(2, "before")
		f.Cut("a", "b")
		a.send(2, "vanishes")
		a.Send(2, transport.Background, []byte("its dial hangs"), a.fail)
		b.send(1, "back")
		a.got(t, "back")
		a.failed(t, 0, nil)
		time.Sleep(time.Minute)
		a.failed(t, 1, transport.ErrUnreachable)
		f.Heal()
		a.send(2, "after")
		b.got(t, "before", "after")
	})
}

func TestTakenFramesArriveWhenAndAsOftenAsDelivered(t *testing.T) {
	withPair(t, func(t *testing.T, f *fakenet.Faults, a, b *node) {
		taken := make(chan fakenet.Frame, 2)
		defer f.Intercept(func(frame fakenet.Frame) bool { return string(frame.Data) == "dropped" })()
		remove := f.Intercept(func(frame fakenet.Frame) bool { taken <- frame; return true })
		a.send(2, "one", "dropped", "two")
		remove()
		a.send(2, "three")
		one, two := <-taken, <-taken
		if one.From != "a" || one.To != "b" || one.Lane != transport.Requests {
			t.Errorf("took %+v", one)
		}
		time.Sleep(30 * time.Second)
		two.Deliver()
		one.Deliver()
		two.Deliver()
		b.got(t, "three", "two", "one", "two")

		f.Kill("a")
		f.Kill("b")
		reborn := listen(t, f.Host("b"), 2, "b:1").serve()
		one.Deliver()
		reborn.got(t, "one")
	})
}

func TestHTTPSurvivesACutOfItsAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := fakenet.NewFaults(fakenet.NewMemory())
		l, err := f.Host("server").Listen("server:80")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })}
		go func() { _ = server.Serve(l) }()
		defer func() { _ = server.Close() }()
		client := &http.Client{Timeout: time.Second, Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return f.Host("client").Dial(ctx, addr) },
		}}
		defer client.CloseIdleConnections()
		works := func() bool {
			response, err := client.Get("http://server/")
			if err != nil {
				return false
			}
			defer func() { _ = response.Body.Close() }()
			body, _ := io.ReadAll(response.Body)
			return string(body) == "hello"
		}
		before := works()
		f.Cut("server", "client")
		during := works()
		f.Heal()
		if after := works(); !before || during || !after {
			t.Errorf("before the cut %v, during it %v, after it %v", before, during, after)
		}
	})
}

func TestMemoryMakesProperConnections(t *testing.T) {
	nettest.TestConn(t, func() (near, far net.Conn, stop func(), err error) {
		network := fakenet.NewMemory()
		l, err := network.Listen("host:0")
		if err != nil {
			return nil, nil, nil, err
		}
		if near, err = network.Dial(t.Context(), l.Addr().String()); err == nil {
			far, err = l.Accept()
		}
		return near, far, func() { _, _, _ = near.Close(), far.Close(), l.Close() }, err
	})
}
