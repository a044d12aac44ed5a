package riak

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/pbapi/riakpb"
)

const (
	defaultPBPort = "8087"
	maxIdleConns  = 16
	maxFrameBytes = 1 << 30
	// answerWithin bounds a request that is not a listing. It is longer than Riak's own timeout.
	answerWithin = 90 * time.Second
)

// overPB is the protocol of Riak's Protocol Buffers API.
type overPB struct {
	address string
	// user is nil unless the server has security on, which takes TLS too.
	user     *url.Userinfo
	tls      *tls.Config
	retryFor time.Duration
	idle     chan *conn
	// isKvd says that the names of metadata have no prefix.
	isKvd atomic.Bool
}

func newPB(cfg Config) (*overPB, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(cfg.URL), "/"))
	if err != nil || u.Hostname() == "" || u.Path != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("the URL must look like pb://HOST:8087 or pb://USER:PASSWORD@HOST:8087") // it may hold a password
	}
	if cfg.TLS != nil && u.User == nil {
		return nil, errors.New("a CA was given, but Riak starts TLS only for a user; write pb://USER:PASSWORD@HOST:8087")
	}
	p := &overPB{
		address: net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPBPort)), user: u.User,
		tls: cmp.Or(cfg.TLS.Clone(), &tls.Config{}), retryFor: cfg.RetryFor, idle: make(chan *conn, maxIdleConns),
	}
	p.tls.ServerName = u.Hostname()
	return p, nil
}

func (p *overPB) close() {
	for len(p.idle) > 0 {
		_ = (<-p.idle).Close()
	}
}

// A refusal is the text of an error frame.
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("the server answered %.300q", string(r)) }

// passingSigns are Riak's words, and then kvd's. Only its text tells one error frame from another.
var passingSigns = []string{
	"timeout", "overload", "_unsatisfied", "insufficient_vnodes", "all_nodes_down",
	"not ready", "owners needed", "no owner", "incomplete",
}

// passing reports whether the same request may well succeed later.
func (r refusal) passing() bool {
	return slices.ContainsFunc(passingSigns, func(sign string) bool { return strings.Contains(string(r), sign) })
}

// A final error is one that another try cannot mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// use runs an exchange on a connection of its own, until it succeeds or fails for good.
func (p *overPB) use(ctx context.Context, exchange func(*conn) error) error {
	for backoff := (failover.Backoff{Nodes: 1, RetryFor: p.retryFor}); ; {
		err := p.try(ctx, exchange)
		_, isFinal := errors.AsType[final](err)
		r, refused := errors.AsType[refusal](err)
		if err == nil || isFinal || refused && !r.passing() || !backoff.Retry(ctx) {
			return err
		}
	}
}

func (p *overPB) try(ctx context.Context, exchange func(*conn) error) (err error) {
	var c *conn
	select {
	case c = <-p.idle:
	default:
		c, err = p.dial(ctx)
		if err != nil {
			return fmt.Errorf("cannot connect to %s: %w", p.address, err)
		}
	}
	stop := context.AfterFunc(ctx, func() { _ = c.Close() })
	err = exchange(c)
	if stop() && err == nil {
		select {
		case p.idle <- c:
			return nil
		default:
		}
	}
	_ = c.Close()
	return err
}

func (p *overPB) dial(ctx context.Context) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: answerWithin}).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket, bufio.NewReader(socket)}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if p.user != nil {
		err = p.logIn(c)
	}
	if err == nil {
		// This has a kvd send its own fields too, such as a value's expiry.
		id := &riakpb.ClientID{Id: make([]byte, 4), Additions: new(true)}
		err = c.call(riakpb.CodeSetClientIDRequest, id, riakpb.CodeSetClientIDResponse, nil)
	}
	if err == nil {
		return c, nil
	}
	_ = socket.Close()
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, final{err}
	}
	return nil, err
}

func (p *overPB) logIn(c *conn) error {
	if err := c.call(riakpb.CodeStartTLS, nil, riakpb.CodeStartTLS, nil); err != nil {
		return err
	}
	secured := tls.Client(c.Conn, p.tls)
	*c = conn{secured, bufio.NewReader(secured)}
	password, _ := p.user.Password()
	return c.call(riakpb.CodeAuthRequest, &riakpb.AuthRequest{User: []byte(p.user.Username()), Password: []byte(password)}, riakpb.CodeAuthResponse, nil)
}

// A conn carries one request at a time.
type conn struct {
	net.Conn
	reader *bufio.Reader
}

// call sends a request, and reads its one response. Either message is nil if its code has none.
func (c *conn) call(code riakpb.Code, request proto.Message, want riakpb.Code, response proto.Message) error {
	if err := c.send(code, request, time.Now().Add(answerWithin)); err != nil {
		return err
	}
	return c.receive(want, response)
}

// send sets the deadline for the whole exchange.
func (c *conn) send(code riakpb.Code, request proto.Message, deadline time.Time) error {
	frame, err := riakpb.AppendFrame(nil, code, request)
	if err := cmp.Or(err, c.SetDeadline(deadline)); err != nil {
		return err
	}
	_, err = c.Write(frame)
	return err
}

func (c *conn) receive(want riakpb.Code, response proto.Message) error {
	if start, _ := c.reader.Peek(len("HTTP")); string(start) == "HTTP" {
		return final{errors.New("the server speaks HTTP on this port, not Protocol Buffers")}
	}
	code, message, err := riakpb.ReadFrame(c.reader, maxFrameBytes)
	var failure riakpb.ErrorResponse
	switch {
	case err != nil:
		return fmt.Errorf("no answer from %s: %w", c.RemoteAddr(), err)
	case code == riakpb.CodeError && proto.Unmarshal(message, &failure) == nil:
		return refusal(failure.GetMessage())
	case code != want || response != nil && proto.Unmarshal(message, response) != nil:
		return final{fmt.Errorf("%s does not answer as Riak does", c.RemoteAddr())}
	}
	return nil
}
