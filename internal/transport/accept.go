package transport

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"
)

const (
	// maxStrangers bounds the connections that have not passed the cluster check.
	maxStrangers = 512
	// acceptPause lets a shortage of file descriptors pass.
	acceptPause = 100 * time.Millisecond
	// maxHTTPRequest is how much of a misdirected request is read and dropped.
	maxHTTPRequest = 64 << 10

	httpRefusal = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 59\r\n\r\n" +
		"This is kvd's peer port. Use the node's HTTP port instead.\n"
)

func (t *Transport) accept() {
	strangers := make(chan struct{}, maxStrangers)
	for {
		select {
		case strangers <- struct{}{}:
		case <-t.ctx.Done():
			return
		}
		conn, err := t.listener.Accept()
		if err == nil {
			t.readers.Go(func() { t.serve(conn, func() { <-strangers }) })
			continue
		}
		<-strangers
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

// serve runs one inbound connection, and calls settled when it is no longer a
// stranger's.
func (t *Transport) serve(conn net.Conn, settled func()) {
	defer func() { _ = conn.Close() }()
	defer closeWhenDone(t.ctx, conn)()

	var hello Hello
	ok := conn.SetDeadline(time.Now().Add(connectTimeout)) == nil
	if ok && t.secure != nil {
		secured, err := t.secure(t.ctx, conn, false)
		if ok = err == nil; ok {
			conn = secured
		} else if _, hungUp := errors.AsType[*net.OpError](err); !hungUp && !errors.Is(err, io.EOF) && t.ctx.Err() == nil {
			t.warnRefused(conn, "the caller is not trusted", slog.Any("err", err))
		}
	}
	if ok {
		hello, ok = t.admit(conn)
	}
	if ok && hello.Purpose == forAsk {
		t.greet(conn)
		ok = false
	}
	settled()
	if !ok || conn.SetDeadline(time.Time{}) != nil {
		return
	}
	if hello.CarriesFrames() {
		t.receive(conn, hello)
	} else if gossip := t.gossip.Load(); gossip != nil {
		gossip.Stream(conn)
	}
}

// admit performs the listener's half of the handshake.
func (t *Transport) admit(conn net.Conn) (Hello, bool) {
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
		return hello, false
	}

	refusal := hello.refusal(t.handlers.Cluster(), t.self, t.addr)
	if refusal != "" && refusal != notInCluster {
		t.warnRefused(conn, "this node "+refusal)
	}
	if refusal == "" && hello.Purpose != forAsk {
		t.Found(hello.From, hello.Addr)
	}
	_, err = conn.Write(opening(answer{Version: min(maxVersion, hello.MaxVersion), Refusal: refusal}))
	return hello, err == nil && refusal == ""
}

func (t *Transport) warnRefused(conn net.Conn, reason string, attrs ...slog.Attr) {
	t.warnings.warn("refused a connection", reason, append(attrs, slog.String("from", conn.RemoteAddr().String()))...)
}

func (t *Transport) receive(conn net.Conn, hello Hello) {
	limits := hello.Lane.limits()
	r := bufio.NewReaderSize(conn, limits.readBuffer)
	for {
		frame, err := readFrame(r, limits.frame)
		if errors.Is(err, ErrTooLarge) {
			t.warnRefused(conn, err.Error())
		}
		if err != nil || t.handlers.Cluster() != hello.Cluster {
			return
		}
		if hello.Lane != Gossip {
			t.handlers.Receive(hello.From, hello.Lane, frame)
		} else if gossip := t.gossip.Load(); gossip != nil {
			gossip.Packet(frame)
		}
	}
}
