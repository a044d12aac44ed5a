package secure

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/test/internal/rig"
)

// loadPace spaces one client's requests, which keeps the tests cheap.
const loadPace = 20 * time.Millisecond

// underLoad runs steps while clients of every node write to all copies and read
// them back. No request may fail, and each step must be followed by some.
func (c *cluster) underLoad(steps ...func()) {
	ctx, stop := context.WithCancel(c.t.Context())
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	rounds := make([]atomic.Int64, c.Size())
	for i := range rounds {
		clients.Go(func() {
			pace := time.NewTicker(loadPace)
			defer pace.Stop()
			for ; ctx.Err() == nil; <-pace.C {
				path := fmt.Sprintf("/buckets/b/keys/%d?timeout=60000&pw=all&pr=all", i)
				value := fmt.Sprint(storedValue, rounds[i].Load())
				c.do(i, c.admin, "PUT "+path, value).is(204)
				c.do(i, c.admin, "GET "+path, "").is(200).mentions(value)
				rounds[i].Add(1)
			}
		})
	}
	for _, step := range steps {
		step()
		for i := range rounds {
			before := rounds[i].Load()
			c.Eventually(func(context.Context) error {
				if rounds[i].Load() < before+2 {
					return fmt.Errorf("the client of node %d is stuck", i)
				}
				return nil
			})
		}
	}
}

func TestThePeerSecretRotatesUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 3}, nil)
	oldDir := filepath.Join(c.home, credentials.NodeDir)
	old, next := read(t, oldDir, credentials.PeerSecretFile), credentials.NewPeerSecret()
	c.secrets = append(c.secrets, next)
	former := c.dialWith(peerCertificate(t, oldDir))
	check(t, c.hello().Introduce(former, "n0"))

	var steps []func()
	for _, text := range []string{old + "\n" + next, next + "\n" + old, next} {
		for _, nodes := range [][]int{{0}, {1, 2}} {
			steps = append(steps, func() { c.reconfigure(credentials.PeerSecretFile, text, nodes...) })
		}
	}
	c.underLoad(steps...)
	c.isDroppedUnanswered("a connection made with the old secret", former)
	c.isTurnedAway("the old secret", peerCertificate(t, oldDir))
}

// An authority is an operator's own CA.
type authority struct {
	cert *x509.Certificate
	key  ed25519.PrivateKey
	pem  string
}

// certify makes a certificate with a new key. A nil parent makes a root.
func certify(t *testing.T, parent *authority, isCA bool) *authority {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: isCA, BasicConstraintsValid: true, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if parent == nil {
		parent = &authority{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, public, parent.key)
	check(t, err)
	cert, err := x509.ParseCertificate(der)
	check(t, err)
	return &authority{cert, key, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))}
}

// enrol gives a directory a peer certificate from a, followed by a's own.
func (a *authority) enrol(t *testing.T, dir string) {
	leaf := certify(t, a, false)
	der, err := x509.MarshalPKCS8PrivateKey(leaf.key)
	check(t, err)
	install(t, dir, credentials.PeerKeyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	install(t, dir, credentials.PeerCertFile, leaf.pem+a.pem)
}

func TestThePeersCARotatesUnderLoad(t *testing.T) {
	t.Parallel()
	old, next := certify(t, nil, true), certify(t, nil, true)
	intermediate := certify(t, next, true)
	underOld := func(dir string) {
		check(t, os.RemoveAll(filepath.Join(dir, credentials.PeerSecretFile)))
		install(t, dir, credentials.PeerCAFile, old.pem)
		old.enrol(t, dir)
	}
	c, oldDir := newCluster(t, rig.Config{Nodes: 3}, underOld), t.TempDir()
	underOld(oldDir)
	former := c.dialWith(peerCertificate(t, oldDir))
	check(t, c.hello().Introduce(former, "n0"))

	reissue := func(nodes ...int) {
		lengths := map[int]int{}
		for _, i := range nodes {
			lengths[i] = len(c.logs[i].String())
			intermediate.enrol(t, c.dirs[i])
		}
		for i, length := range lengths {
			c.awaitLog(i, length, "reloaded the credentials")
		}
	}
	c.underLoad(
		func() { c.reconfigure(credentials.PeerCAFile, old.pem+next.pem, 0, 1, 2) },
		func() { reissue(0) },
		func() { reissue(1, 2) },
		func() { c.reconfigure(credentials.PeerCAFile, next.pem, 0) },
		func() { c.reconfigure(credentials.PeerCAFile, next.pem, 1, 2) },
	)
	c.isDroppedUnanswered("a connection made under the old CA", former)
	c.isTurnedAway("a certificate from the old CA", peerCertificate(t, oldDir))
}

func TestTheHTTPSCertificateIsReloaded(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 1}, nil)
	connect := func(edit func(*tls.Config)) error {
		trust := c.trust.Clone()
		edit(trust)
		conn, err := tls.Dial("tcp", c.Machine(0).HTTPAddr, trust)
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
	// The name is only checked against the certificate; the address stays the node's.
	newName := func(cfg *tls.Config) { cfg.ServerName = "new.example" }
	if connect(newName) == nil || connect(func(cfg *tls.Config) { cfg.MinVersion, cfg.MaxVersion = tls.VersionTLS10, tls.VersionTLS11 }) == nil {
		t.Fatal("connected under a name that is not certified, or with TLS 1.1")
	}
	check(t, credentials.Renew(c.home, []string{"new.example"}))
	c.underLoad(func() {
		c.reconfigure(credentials.HTTPSCertFile, read(t, c.home, credentials.NodeDir, credentials.HTTPSCertFile), 0)
	})
	check(t, connect(newName))

	install(t, c.dirs[0], credentials.HTTPSKeyFile, read(t, c.home, credentials.CAKeyFile))
	c.awaitLog(0, 0, "does not match")
	check(t, connect(newName))
}

func TestTheHTTPSKeyAndCARotateUnderLoad(t *testing.T) {
	t.Parallel()
	c, next := newCluster(t, rig.Config{Nodes: 1}, nil), initialise(t)
	former := c.trust.Clone()
	former.RootCAs = c.trust.RootCAs.Clone()
	c.trust.RootCAs.AppendCertsFromPEM([]byte(read(t, next, credentials.CACertFile)))
	c.underLoad(
		func() {
			install(t, c.dirs[0], credentials.HTTPSKeyFile, read(t, next, credentials.NodeDir, credentials.HTTPSKeyFile))
			c.awaitLog(0, 0, "keeping the last good ones")
			c.HTTP.CloseIdleConnections()
		},
		func() {
			c.reconfigure(credentials.HTTPSCertFile, read(t, next, credentials.NodeDir, credentials.HTTPSCertFile), 0)
			c.HTTP.CloseIdleConnections()
		},
	)
	if conn, err := tls.Dial("tcp", c.Machine(0).HTTPAddr, former); err == nil {
		_ = conn.Close()
		t.Error("the node still shows a certificate from the old CA")
	}
}
