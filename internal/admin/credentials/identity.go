package credentials

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"
)

// An identity is how a node proves that it belongs to the cluster, and checks that others do.
type identity struct {
	cert *tls.Certificate
	// verify takes a chain whose first key the peer has proved to hold.
	verify func([]*x509.Certificate) error
}

const secretBytes = 32

// NewPeerSecret returns a line for PeerSecretFile.
func NewPeerSecret() string {
	secret := make([]byte, secretBytes)
	rand.Read(secret)
	return hex.EncodeToString(secret)
}

// deriveKey gives every node that has a secret the same TLS key.
func deriveKey(line string) (ed25519.PrivateKey, error) {
	secret, err := hex.DecodeString(line)
	if err != nil || len(secret) != secretBytes {
		return nil, fmt.Errorf("a secret is %d hexadecimal digits, as kvd init makes them", 2*secretBytes)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "kvd peer key", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

func secretIdentity(f files) (*identity, error) {
	keys, err := parseLines(f, PeerSecretFile, deriveKey)
	if err != nil {
		return nil, err
	}
	// The certificate only carries the key, so it has no name and its dates are not checked.
	blank := &x509.Certificate{NotBefore: time.Unix(0, 0), NotAfter: time.Unix(0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, blank, blank, keys[0].Public(), keys[0])
	return &identity{
		cert: &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: keys[0]},
		verify: func(chain []*x509.Certificate) error {
			theirs, _ := chain[0].PublicKey.(ed25519.PublicKey)
			if !slices.ContainsFunc(keys, func(key ed25519.PrivateKey) bool { return theirs.Equal(key.Public()) }) {
				return errors.New("its peer secret is not in this node's " + PeerSecretFile)
			}
			return nil
		},
	}, err
}

// certifiedIdentity accepts any certificate from the CA, whatever names it has:
// a node is not its address.
func certifiedIdentity(f files) (*identity, error) {
	cert, err := f.keyPair(PeerCertFile, PeerKeyFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(f[PeerCAFile]) {
		return nil, errors.New(PeerCAFile + " is missing, or has no certificate in PEM form")
	}
	id := &identity{cert: cert, verify: func(chain []*x509.Certificate) error {
		intermediates := x509.NewCertPool()
		for _, c := range chain[1:] {
			intermediates.AddCert(c)
		}
		_, err := chain[0].Verify(x509.VerifyOptions{
			Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		})
		return err
	}}
	// Otherwise the mistake would show only in other nodes' logs.
	chain, err := x509.ParseCertificates(slices.Concat(cert.Certificate...))
	if err == nil {
		err = id.verify(chain)
	}
	if err != nil {
		return nil, fmt.Errorf("%s must be a current certificate for client authentication from a CA in %s: %w", PeerCertFile, PeerCAFile, err)
	}
	return id, nil
}

func (id *identity) check(state tls.ConnectionState) error {
	if len(state.PeerCertificates) == 0 {
		return errors.New("it shows no certificate")
	}
	return id.verify(state.PeerCertificates)
}
