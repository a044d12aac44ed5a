package credentials

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kvd/kvd/internal/base/outfile"
	"github.com/kvd/kvd/internal/service/auth"
)

// What Create puts in its directory.
const (
	// NodeDir is for every machine. The rest stays with the operator.
	NodeDir = "node"
	// CACertFile is what clients trust, and CAKeyFile what Renew needs.
	CACertFile = "ca.crt"
	CAKeyFile  = "ca.key"
	// AdminTokenFile has the secret whose hash is in AdminFile.
	AdminTokenFile = "admin.token"
)

const (
	day        = 24 * time.Hour
	caLifetime = 20 * 365 * day
	// httpsLifetime is the longest that Apple's systems accept.
	httpsLifetime = 824 * day
	// backdating spares clients whose clocks are behind.
	backdating = day
)

// Create makes all the credentials of a cluster whose nodes clients reach at
// hosts. It replaces no file, and if it fails it leaves none behind.
func Create(dir string, hosts []string) error {
	made, err := generate(hosts)
	if err == nil {
		err = made.writeNew(dir)
	}
	if err != nil {
		return fmt.Errorf("cannot create credentials: %w", err)
	}
	return nil
}

func generate(hosts []string) (files, error) {
	// Not Ed25519, which browsers refuse.
	caKey, caErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	httpsKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := cmp.Or(caErr, err); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// The names differ, so that a client can trust several clusters.
		Subject:   pkix.Name{CommonName: "kvd CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign, BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, caKey.Public(), caKey)
	if err != nil {
		return nil, err
	}
	secret := auth.NewSecret()
	made := files{
		CACertFile:                         encodeCert(der),
		AdminTokenFile:                     []byte(secret + "\n"),
		path.Join(NodeDir, AdminFile):      []byte(auth.HashOf(secret).String() + "\n"),
		path.Join(NodeDir, PeerSecretFile): []byte(NewPeerSecret() + "\n"),
	}
	for name, key := range map[string]*ecdsa.PrivateKey{CAKeyFile: caKey, path.Join(NodeDir, HTTPSKeyFile): httpsKey} {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return nil, err
		}
		made[name] = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
	}
	ca, err := made.keyPair(CACertFile, CAKeyFile)
	if err != nil {
		return nil, err
	}
	made[path.Join(NodeDir, HTTPSCertFile)], err = issue(ca, &x509.Certificate{PublicKey: httpsKey.Public()}, hosts)
	return made, err
}

// Renew issues the HTTPS certificate in a directory from Create afresh, for the
// hosts that it had and these. The key stays, so only that one file changes.
func Renew(dir string, hosts []string) error {
	if err := renew(dir, hosts); err != nil {
		return fmt.Errorf("cannot renew the certificate in %s: %w", dir, err)
	}
	return nil
}

func renew(dir string, hosts []string) error {
	certName, keyName := path.Join(NodeDir, HTTPSCertFile), path.Join(NodeDir, HTTPSKeyFile)
	names := []string{CACertFile, CAKeyFile, certName, keyName}
	found, err := readFiles(dir, names)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(names, func(name string) bool { return !found.hasAny(name) }); i >= 0 {
		return fmt.Errorf("it has no %s; name the directory that kvd init made", names[i])
	}
	ca, caErr := found.keyPair(CACertFile, CAKeyFile)
	old, err := found.keyPair(certName, keyName)
	if err := cmp.Or(caErr, err); err != nil {
		return err
	}
	cert, err := issue(ca, old.Leaf, hosts)
	if err != nil {
		return err
	}
	// A running node may be reading the file.
	return outfile.Write(filepath.Join(dir, certName), func(w io.Writer) error {
		_, err := w.Write(cert)
		return err
	})
}

var hostName = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)

// issue certifies old's key for old's hosts, the given ones and loopback.
func issue(ca *tls.Certificate, old *x509.Certificate, hosts []string) ([]byte, error) {
	cert := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "kvd"},
		NotBefore: time.Now().Add(-backdating), NotAfter: time.Now().Add(httpsLifetime),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames: old.DNSNames, IPAddresses: old.IPAddresses,
	}
	for _, host := range slices.Concat(hosts, []string{"localhost", "127.0.0.1", "::1"}) {
		name := strings.TrimSuffix(strings.ToLower(host), ".")
		switch ip, err := netip.ParseAddr(host); {
		case err == nil:
			if !slices.ContainsFunc(cert.IPAddresses, net.IP(ip.AsSlice()).Equal) {
				cert.IPAddresses = append(cert.IPAddresses, ip.AsSlice())
			}
		case !hostName.MatchString(name):
			return nil, fmt.Errorf("%.300q is neither a host name nor an IP address; give each host alone, without a scheme or a port", host)
		case !slices.Contains(cert.DNSNames, name):
			cert.DNSNames = append(cert.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, cert, ca.Leaf, old.PublicKey, ca.PrivateKey)
	return encodeCert(der), err
}

func encodeCert(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// writeNew writes all the files, or none.
func (f files) writeNew(dir string) (err error) {
	if err := os.MkdirAll(filepath.Join(dir, NodeDir), 0o700); err != nil {
		return err
	}
	var written []string
	defer func() {
		if err != nil {
			for _, name := range written {
				_ = os.Remove(name)
			}
		}
	}()
	for name, text := range f {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s holds some already, which a cluster may depend on; name another directory", dir)
		}
		if err != nil {
			return err
		}
		written = append(written, file.Name())
		_, err = file.Write(text)
		if err := cmp.Or(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
