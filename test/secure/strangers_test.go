package secure

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cluster/transport"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/test/internal/rig"
)

// dial connects to the peer port of node 0.
func (c *cluster) dial() net.Conn {
	c.t.Helper()
	conn, err := net.Dial("tcp", c.Machine(0).PeerAddr)
	check(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	check(c.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	return conn
}

// hello has all that a member would say, so only TLS can be what refuses it.
func (c *cluster) hello() transport.Hello {
	return transport.Hello{MinVersion: 1, MaxVersion: 99, Purpose: 1, Process: transport.Process{Cluster: c.Machine(0).Node().State().Cluster(), ID: 99}}
}

// peerCertificate returns what a node with a directory's credentials would show. Nodes
// of different versions must derive the same key from a secret, so that is spelt out again.
func peerCertificate(t *testing.T, dir string) tls.Certificate {
	if _, err := os.Stat(filepath.Join(dir, credentials.PeerCertFile)); err == nil {
		cert, err := tls.LoadX509KeyPair(filepath.Join(dir, credentials.PeerCertFile), filepath.Join(dir, credentials.PeerKeyFile))
		check(t, err)
		return cert
	}
	secret, err := hex.DecodeString(read(t, dir, credentials.PeerSecretFile))
	check(t, err)
	seed, err := hkdf.Key(sha256.New, secret, nil, "kvd peer key", ed25519.SeedSize)
	check(t, err)
	key := ed25519.NewKeyFromSeed(seed)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// dialWith connects as a caller who does not care whom it speaks to.
func (c *cluster) dialWith(certs ...tls.Certificate) net.Conn {
	return tls.Client(c.dial(), &tls.Config{InsecureSkipVerify: true, Certificates: certs})
}

func (c *cluster) isDroppedUnanswered(who string, conn net.Conn) {
	c.t.Helper()
	if got, err := io.ReadAll(conn); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Errorf("%s got %q, and then %v", who, got, err)
	}
}

func (c *cluster) isTurnedAway(who string, certs ...tls.Certificate) {
	c.t.Helper()
	conn := c.dialWith(certs...)
	if c.hello().Introduce(conn, "n0") == nil {
		c.t.Fatalf("%s was let in", who)
	}
	c.isDroppedUnanswered(who, conn)
}

func TestAStrangerOnThePeerPortLearnsAndChangesNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 2}, nil)
	before, err := c.Machine(0).Node().Status(t.Context())
	check(t, err)
	check(t, c.hello().Introduce(c.dialWith(peerCertificate(t, c.dirs[1])), "n0"))

	// Taken at its word, this would move a member to the address of an HTTP port.
	plain, claim := c.dial(), c.hello()
	member, _ := c.Machine(0).Node().State().Named("n1")
	claim.ID, claim.Addr = member.ID, c.Machine(1).HTTPAddr
	if claim.Introduce(plain, "n0") == nil {
		t.Fatal("a caller without TLS was let in")
	}
	c.isDroppedUnanswered("a caller without TLS", plain)
	foreign := filepath.Join(initialise(t), credentials.NodeDir)
	c.isTurnedAway("a caller without a certificate")
	c.isTurnedAway("a node of another cluster", peerCertificate(t, foreign))
	copied := peerCertificate(t, c.dirs[0])
	copied.PrivateKey = certify(t, nil, false).key
	c.isTurnedAway("a caller with the certificate but not its key", copied)

	after, err := c.Machine(0).Node().Status(t.Context())
	check(t, err)
	if len(after.Members) != 2 || after.Epoch != before.Epoch || after.Members[0].Peer != before.Members[0].Peer || after.Members[1].Peer != before.Members[1].Peer {
		t.Errorf("the status was %+v, and is %+v", before, after)
	}
}

func TestSilentStrangersAreDroppedWhileTheClusterWorks(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 3}, nil)
	c.underLoad(func() {}, func() {
		var silent []net.Conn
		for range 550 { // more than a node attends to at once
			silent = append(silent, c.dial())
		}
		_, err := silent[0].Write([]byte{0x16, 3, 1, 0x40, 0, 1}) // a TLS record that never ends
		check(t, err)
		for _, conn := range silent {
			c.isDroppedUnanswered("a silent caller", conn)
		}
	})
	check(t, c.hello().Introduce(c.dialWith(peerCertificate(t, c.dirs[1])), "n0"))
	if n := strings.Count(c.logs[0].String(), "refused a connection"); n > 5 {
		t.Errorf("strangers caused %d lines in the log", n)
	}
}

func TestANodeWithOtherCredentialsIsToldWhyItCannotJoin(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 1}, nil)
	for dir, complaint := range map[string]string{
		filepath.Join(initialise(t), credentials.NodeDir): "its peer secret is not in this node's peer.secret",
		"": "may demand other credentials",
	} {
		i := c.NewMachine()
		ctx, cancel := context.WithCancel(t.Context())
		ready, failed := make(chan struct{}), make(chan error, 1)
		go func() {
			failed <- c.TryStart(ctx, i, func(s *node.Settings) {
				s.Credentials = dir
				close(ready)
			})
		}()
		<-ready
		c.awaitLog(i, 0, complaint)
		if cancel(); <-failed == nil || len(c.Machine(0).Node().State().Members()) != 1 {
			t.Error("the node has joined")
		}
	}
}

// A rewired connection reads and writes elsewhere.
type rewired struct {
	net.Conn
	from io.Reader
	to   io.Writer
}

func (r rewired) Read(b []byte) (int, error)  { return r.from.Read(b) }
func (r rewired) Write(b []byte) (int, error) { return r.to.Write(b) }

func TestPeersNegotiateAProtocolVersion(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 1}, nil)
	later := c.hello()
	later.MaxVersion = 900
	var answer bytes.Buffer
	conn := c.dialWith(peerCertificate(t, c.dirs[0]))
	check(t, later.Introduce(rewired{conn, io.TeeReader(conn, &answer), conn}, "n0"))

	// A caller that cannot speak the version in that answer names it.
	later.MinVersion = 3
	if err := later.Introduce(rewired{conn, &answer, io.Discard}, "n0"); err == nil || !strings.Contains(err.Error(), "chose protocol version 2,") {
		t.Errorf("got %v", err)
	}
	later.MinVersion = 800
	if err := later.Introduce(c.dialWith(peerCertificate(t, c.dirs[0])), "n0"); err == nil || !strings.Contains(err.Error(), "upgrade the older ones") {
		t.Errorf("got %v", err)
	}
}
