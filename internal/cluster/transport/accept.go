package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/kvd/kvd/internal/base/connlimit"
)

const (
	// maxStrangers bounds the connections that have not passed the cluster check.
	// They also get only strangerShare of the free descriptors.
	maxStrangers  = 512
	strangerShare = 0.25
	// acceptPause lets a shortage of file descriptors pass.
	acceptPause = 100 * time.Millisecond
	// maxHTTPRequest is how much of a misdirected request is read and dropped.
	maxHTTPRequest = 64 << 10

	httpRefusal = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 59\r\n\r\n" +
		"This is kvd's peer port. Use the node's HTTP port instead.\n"
)

func (t *Transport) accept() {
	strangers := connlimit.New(strangerShare, maxStrangers)
	for {
		conn, err := t.listener.Accept()
		if err == nil {
			admitted := strangers.Admit(t.ctx, conn)
			if admitted {
				t.readers.Go(func() { t.serve(conn, strangers) })
			}
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		t.warnings.warn("cannot accept a peer's connection", err.Error())
		select {
		case <-time.After(acceptPause):
		case <-t.ctx.Done():
			return
		}
	}
}

// serve runs one inbound connection. Until its handshake is over it is a stranger's,
// and may be shed to make room for another.
func (t *Transport) serve(conn net.Conn, strangers *connlimit.Pool) {
	accepted := conn
	defer func() { _ = conn.Close() }()
	defer closeWhenDone(t.ctx, conn)()

	var hello Hello
	ok := conn.SetDeadline(time.Now().Add(connectTimeout)) == nil
	if ok && t.secure != nil {
		secured, err := t.secure(t.ctx, conn, false)
		ok = err == nil
		if ok {
			conn = secured
		} else if _, hungUp := errors.AsType[*net.OpError](err); !hungUp && !errors.Is(err, io.EOF) && t.ctx.Err() == nil {
			t.warnRefused(conn, "the caller is not trusted", slog.Any("err", err))
		}
	}
	var admitted context.Context
	if ok {
		hello, admitted = t.admit(conn)
		ok = admitted != nil
	}
	if ok && hello.Purpose == forAsk {
		strangers.SetIdle(accepted, false)
		t.greet(conn)
		ok = false
	}
	strangers.Release(accepted)
	if !ok {
		return
	}
	err := conn.SetDeadline(time.Time{})
	if err != nil {
		return
	}
	defer closeWhenDone(admitted, conn)()
	if hello.CarriesFrames() {
		t.receive(conn, hello)
	} else if gossip := t.gossip.Load(); gossip != nil {
		gossip.Stream(conn)
	}
}

// admit performs the listener's half of the handshake. The connection is good for
// as long as the context that it returns, which is nil after a refusal.
func (t *Transport) admit(conn net.Conn) (Hello, context.Context) {
	hello, err := ReadHello(conn)
	if errors.Is(err, errHTTP) {
		t.warnRefused(conn, "the caller speaks HTTP, and this is the peer port")
		_, _ = io.WriteString(conn, httpRefusal)
		// Closing with the request unread would reset the connection, reply and all.
		_, _ = io.CopyN(io.Discard, conn, maxHTTPRequest)
	} else if errors.Is(err, errNotKvd) {
		t.warnRefused(conn, "the caller "+errNotKvd.Error()+", or has credentials while this node has none")
		// Anything but TLS tells such a caller so.
		_, _ = io.WriteString(conn, magic)
	}
	if err != nil {
		return hello, nil
	}

	a, admitted := t.judge(hello)
	if a.Refusal != "" && a.Refusal != notInCluster {
		t.warnRefused(conn, "this node "+a.Refusal)
	}
	if _, err := conn.Write(opening(a)); err != nil || a.Refusal != "" {
		return hello, nil
	}
	return hello, admitted
}

// judge returns the answer to a hello, and for how long its dialer is welcome.
func (t *Transport) judge(h Hello) (answer, context.Context) {
	a, admitted := answer{Version: min(maxVersion, h.MaxVersion), Process: t.Process()}, t.ctx
	a.Refusal = h.refusal(a.Cluster)
	switch {
	case h.Cluster != a.Cluster && h.ToName != "" && h.To != t.self:
		t.handlers.Mistaken(printable(h.ToName), printable(h.Addr))
		return a, admitted
	case a.Refusal != "" || h.Purpose == forAsk:
		return a, admitted
	case h.Clones(a.Process) && h.Uptime > a.Uptime:
		t.handlers.Cloned(&CloneError{h.Addr})
		a.Refusal = "has the same identity as its caller"
		return a, nil
	case h.Clones(a.Process):
		a.Original = t.addr
	case h.ID != t.self && h.Addr != "":
		admitted, a.Original = t.claim(h.Process)
	}
	switch {
	case a.Original != "":
		a.Refusal = fmt.Sprintf("knows of an older process with the identity %v, at %s", h.ID, a.Original)
	case h.To != 0 && h.To != t.self:
		a.Refusal = fmt.Sprintf("is a different node (%v, not %v)", t.self, h.To)
	case t.witness.Check(t.ctx, h.ID, h.Seen) != nil:
		a.Refusal = "cannot write to its disk"
	}
	a.Seen = t.witness.Seen(h.ID)
	return a, admitted
}

func (t *Transport) warnRefused(conn net.Conn, reason string, attrs ...slog.Attr) {
	t.warnings.warn("refused a connection", reason, append(attrs, slog.String("from", conn.RemoteAddr().String()))...)
}

func (t *Transport) receive(conn net.Conn, hello Hello) {
	t.connected.Notify()
	limits := hello.Lane.limits()
	r := bufio.NewReaderSize(conn, limits.readBuffer)
	for frames := [][]byte(nil); ; clear(frames) {
		var err error
		frames, err = readFrames(frames[:0], r, limits.frame)
		if errors.Is(err, ErrTooLarge) {
			t.warnRefused(conn, err.Error())
		}
		if err != nil || t.handlers.Cluster() != hello.Cluster {
			return
		}
		if hello.Lane != Gossip {
			t.handlers.Receive(hello.ID, hello.Lane, frames...)
		} else if gossip := t.gossip.Load(); gossip != nil {
			for _, frame := range frames {
				gossip.Packet(frame)
			}
		}
	}
}
