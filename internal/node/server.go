package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"math"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/kvd/kvd/httpapi"
	"github.com/kvd/kvd/internal/base/connlimit"
	"github.com/kvd/kvd/internal/cluster/transport"
)

const (
	readHeaderTimeout = 30 * time.Second
	idleTimeout       = 2 * time.Minute
	// clientShare is how much of the free descriptors clients may take. The rest is for files and peers.
	clientShare = 0.5
)

// A server is the node's HTTP listener.
type server struct {
	http   *http.Server
	url    string
	served chan struct{}
	conns  *connlimit.Pool

	mu sync.Mutex
	// unused holds the connections that have yet to send a request. Clients open
	// such spares, and net/http would wait seconds for them at shutdown.
	unused map[net.Conn]bool
}

func (n *Node) serve(network transport.Network) (*server, error) {
	listener, err := network.Listen(n.settings.HTTPAddr)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for HTTP: %w", err)
	}
	conns := connlimit.New(clientShare, math.MaxInt)
	listener = conns.Listener(listener)
	scheme, handler := "http://", closeWhenCrowded(conns, n.handler)
	if https := n.credentials.HTTPS(); https != nil {
		// HTTP/1.1 only, so that every limit and deadline means the same with and without TLS.
		scheme, listener = "https://", tls.NewListener(listener, https)
	}
	if n.settings.Credentials == "" && !n.settings.Insecure {
		handler = localOnly(handler)
	}
	s := &server{url: scheme + listener.Addr().String(), served: make(chan struct{}), conns: conns, unused: map[net.Conn]bool{}}
	s.http = &http.Server{
		Handler: handler, MaxHeaderBytes: httpapi.MaxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, IdleTimeout: idleTimeout,
		ErrorLog: log.New(serverLog{n.Log}, "", 0), ConnState: s.track,
	}
	s.http.RegisterOnShutdown(s.closeUnused)
	go func() {
		defer close(s.served)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			n.Halt(fmt.Errorf("cannot serve HTTP: %w", err))
		}
	}()
	return s, nil
}

// closeWhenCrowded ends a connection after its answer while others wait for a place.
func closeWhenCrowded(conns *connlimit.Pool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conns.Crowded() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// serverLog takes net/http's complaints. Any stranger can cause one about a
// handshake, so those are kept out of the usual log.
type serverLog struct{ log *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	level := slog.LevelWarn
	if bytes.Contains(line, []byte("TLS handshake error")) {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, string(bytes.TrimSpace(line)))
	return len(line), nil
}

func (s *server) track(conn net.Conn, state http.ConnState) {
	accepted := conn
	if secured, ok := conn.(*tls.Conn); ok {
		accepted = secured.NetConn()
	}
	if state == http.StateClosed || state == http.StateHijacked {
		s.conns.Release(accepted)
	} else {
		s.conns.SetIdle(accepted, state != http.StateActive)
	}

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
