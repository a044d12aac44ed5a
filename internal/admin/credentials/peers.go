package credentials

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
)

// SecuresPeers reports whether the directory has credentials for the peer port.
func (d *Dir) SecuresPeers() bool { return d.current.Load().peer != nil }

// SecurePeer runs one side of mutual TLS on a connection between nodes.
func (d *Dir) SecurePeer(ctx context.Context, raw net.Conn, dialed bool) (net.Conn, error) {
	id := d.current.Load().peer
	cfg := &tls.Config{
		MinVersion:           tls.VersionTLS13,
		Certificates:         []tls.Certificate{*id.cert},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return id.cert, nil },
		// Both sides check the other in VerifyConnection, in place of the check of a host name.
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true,
		VerifyConnection:       id.check,
		SessionTicketsDisabled: true,
	}
	conn := &peerConn{Conn: tls.Server(raw, cfg), raw: raw, all: &d.peers}
	if dialed {
		conn.Conn = tls.Client(raw, cfg)
	}
	if err := conn.HandshakeContext(ctx); err != nil {
		if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
			return nil, errors.New("it does not speak TLS; give every node the same credentials")
		}
		return nil, fmt.Errorf("TLS failed: %w", err)
	}
	d.peers.add(conn)
	// A reload during the handshake has not seen this connection.
	if now := d.current.Load().peer; now != id {
		d.peers.dropUntrusted(now)
	}
	return conn, nil
}

// peerConns holds the open connections, so that withdrawing a credential ends those made with it.
type peerConns struct {
	mu   sync.Mutex
	open map[*peerConn]tls.ConnectionState
}

func (p *peerConns) add(c *peerConn) {
	state := c.ConnectionState()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open == nil {
		p.open = map[*peerConn]tls.ConnectionState{}
	}
	p.open[c] = state
}

func (p *peerConns) dropUntrusted(id *identity) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c, state := range p.open {
		if id.check(state) != nil {
			_ = c.raw.Close()
		}
	}
}

type peerConn struct {
	*tls.Conn
	raw net.Conn
	all *peerConns
}

// Close skips TLS's farewell, which can block on a frozen peer. Frames show by
// themselves whether they are whole.
func (c *peerConn) Close() error {
	c.all.mu.Lock()
	delete(c.all.open, c)
	c.all.mu.Unlock()
	return c.raw.Close()
}
