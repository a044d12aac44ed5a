package transport

import (
	"context"
	"fmt"
	"net"
	"time"
)

const (
	maxRequest = 64 << 10
	maxReply   = 8 << 20
	// greetTimeout is long enough for the cluster to agree on a join.
	greetTimeout = 30 * time.Second
	// askTimeout leaves a Greet that ran out of time the chance to say so.
	askTimeout = connectTimeout + greetTimeout + stallTimeout
)

// Ask sends one request of up to 64 KiB to whichever node listens at addr, and
// returns what its Greet answers, up to 8 MiB. Neither side checks the other's
// cluster or ID. The error is ErrUnreachable if the request never left.
func (t *Transport) Ask(ctx context.Context, addr string, request []byte) ([]byte, error) {
	if len(request) > maxRequest {
		return nil, tooLarge(int64(len(request)), maxRequest)
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	conn, _, err := t.connect(ctx, addr, Hello{Purpose: forAsk})
	if err != nil {
		return nil, unreachable(err)
	}
	defer func() { _ = conn.Close() }()
	defer closeWhenDone(ctx, conn)()

	var reply []byte
	err = writeAll(conn, AppendFrame(nil, request))
	if err == nil {
		reply, err = readFrame(conn, maxReply)
	}
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("no answer from %s: %w", addr, err)
	}
	return reply, nil
}

// greet answers one Ask. The request is read under the handshake's deadline.
func (t *Transport) greet(conn net.Conn) {
	request, err := readFrame(conn, maxRequest)
	if err == nil {
		err = conn.SetDeadline(time.Time{})
	}
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, greetTimeout)
	defer cancel()
	t.readers.Go(func() {
		_, _ = conn.Read(make([]byte, 1)) // returns when either side hangs up
		cancel()
	})
	_ = writeAll(conn, AppendFrame(nil, t.handlers.Greet(ctx, request)))
}
