package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/internal/transport"
)

const (
	readHeaderTimeout = 30 * time.Second
	idleTimeout       = 2 * time.Minute
)

// A server is the node's HTTP listener.
type server struct {
	http   *http.Server
	addr   string
	served chan struct{}

	mu sync.Mutex
	// unused holds the connections that have yet to send a request. Clients open
	// such spares, and net/http would wait seconds for them at shutdown.
	unused map[net.Conn]bool
}

func serve(network transport.Network, addr string, log *slog.Logger, fail func(error), handler http.Handler) (*server, error) {
	listener, err := network.Listen(addr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for HTTP: %w", err)
	}
	s := &server{addr: listener.Addr().String(), served: make(chan struct{}), unused: map[net.Conn]bool{}}
	s.http = &http.Server{
		Handler: handler, MaxHeaderBytes: httpapi.MaxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn), ConnState: s.track,
	}
	s.http.RegisterOnShutdown(s.closeUnused)
	go func() {
		defer close(s.served)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("cannot serve HTTP: %w", err))
		}
	}()
	return s, nil
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state == http.StateNew {
		s.unused[conn] = true
	} else {
		delete(s.unused, conn)
	}
}

func (s *server) closeUnused() {
	<-s.served
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.unused {
		_ = conn.Close()
	}
}

func (s *server) close(ctx context.Context, drain bool) {
	if drain {
		_ = s.http.Shutdown(ctx) // what has not finished by then is cut off
	}
	_ = s.http.Close()
	<-s.served
}
