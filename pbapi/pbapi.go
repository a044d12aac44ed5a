// Package pbapi is kvd's binary interface: Riak's Protocol Buffers API. It only
// translates: a frame into a call on the service, and the result into frames.
//
// Each connection has one goroutine, which reads a request, runs it and answers it
// before it reads the next. The messages are in package riakpb.
package pbapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvd/kvd/internal/base/connlimit"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/service"
)

// Config is what a Server serves. Only TLS may be left out.
type Config struct {
	Service *service.Service
	// Name returns the node's name.
	Name func() string
	// TLS, unless it is nil, must be started by each client before anything else.
	TLS *tls.Config
	// Conns bounds the connections.
	Conns *connlimit.Pool
	Log   *slog.Logger
}

// A Server answers the clients of one listener.
type Server struct {
	cfg      Config
	listener net.Listener
	serving  sync.WaitGroup

	// accepting ends when the server begins to stop, and running when it cuts off what is left.
	accepting, running      context.Context
	stopAccepting, cutOff   context.CancelFunc
	conns                   atomic.Int64
	served, refused, failed atomic.Int64
}

// Counts describes a server, for the metrics.
type Counts struct {
	Connections int64
	// These count requests by their answer. Refused blames the request, and Failed the cluster.
	Served, Refused, Failed int64
}

// Serve answers the listener's clients until Close.
func Serve(listener net.Listener, cfg Config) *Server {
	s := &Server{cfg: cfg, listener: cfg.Conns.Listener(listener)}
	s.running, s.cutOff = context.WithCancel(context.Background())
	s.accepting, s.stopAccepting = context.WithCancel(s.running)
	s.serving.Go(s.accept)
	return s
}

// Addr returns where the server listens.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Counts returns the present connections, and the totals since the start.
func (s *Server) Counts() Counts {
	return Counts{Connections: s.conns.Load(), Served: s.served.Load(), Refused: s.refused.Load(), Failed: s.failed.Load()}
}

func (s *Server) accept() {
	// Descriptors or buffers may run out for a while, which must not end the server.
	backoff := tasks.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for {
		socket, err := s.listener.Accept()
		if err == nil {
			backoff.Reset()
			s.serving.Go(newConn(s, socket).serve)
			continue
		}
		if errors.Is(err, net.ErrClosed) || !tasks.Sleep(s.accepting, backoff.Next(), nil) {
			return
		}
		s.cfg.Log.Warn("cannot accept a Protocol Buffers connection", "err", err)
	}
}

// Close closes the listener and the idle connections. It then waits for the requests in
// progress, and if ctx ends first, cuts them off and does not wait for them to notice.
func (s *Server) Close(ctx context.Context) {
	defer s.cutOff()
	s.stopAccepting()
	_ = s.listener.Close()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		s.serving.Wait()
	}()
	select {
	case <-drained:
	case <-ctx.Done():
	}
}
