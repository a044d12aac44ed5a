// Package credentials reads a node's secrets from one directory, and follows the
// files as they change, so that each can be rotated without a restart.
package credentials

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/internal/service/auth"
)

// The files of a node's directory.
const (
	// PeerSecretFile has one secret on each line. The node proves the first, and accepts all.
	PeerSecretFile = "peer.secret"
	// These three take its place where the operator has a CA.
	PeerCertFile = "peer.crt"
	PeerKeyFile  = "peer.key"
	PeerCAFile   = "peer-ca.crt"

	HTTPSCertFile = "https.crt"
	HTTPSKeyFile  = "https.key"
	// AdminFile has the hash of an admin token on each line. These work whatever the cluster has stored.
	AdminFile = "admin.sha256"
)

var fileNames = []string{PeerSecretFile, PeerCertFile, PeerKeyFile, PeerCAFile, HTTPSCertFile, HTTPSKeyFile, AdminFile}

const (
	// reloadEvery is how often the files are read.
	reloadEvery = time.Second
	// remindEvery is how often unusable ones are reported: a credential that they withdraw still works.
	remindEvery = time.Minute
)

// files holds the text of those that exist.
type files map[string][]byte

func readFiles(dir string, names []string) (files, error) {
	found := files{}
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err == nil {
			found[name], _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return found, nil
}

func (f files) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, ok := f[name]; return ok })
}

// parseLines parses each line of a file that is neither blank nor a comment. There must be one.
func parseLines[T any](f files, name string, parse func(string) (T, error)) ([]T, error) {
	var all []T
	for i, line := range strings.Split(string(f[name]), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		parsed, err := parse(line)
		if err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, i+1, err)
		}
		all = append(all, parsed)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s is empty", name)
	}
	return all, nil
}

func (f files) keyPair(certName, keyName string) (*tls.Certificate, error) {
	cert, err := tls.X509KeyPair(f[certName], f[keyName])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certName, keyName, err)
	}
	return &cert, nil
}

// A snapshot is the directory at one time. A part is nil if it has no files for it.
type snapshot struct {
	files  files
	peer   *identity
	https  *tls.Certificate
	admins []auth.Hash
	// replaced is closed once a later snapshot is in force.
	replaced chan struct{}
}

func parse(f files) (*snapshot, error) {
	s := &snapshot{files: f, replaced: make(chan struct{})}
	var errs [3]error
	switch secret, ca := f.hasAny(PeerSecretFile), f.hasAny(PeerCertFile, PeerKeyFile, PeerCAFile); {
	case secret && ca:
		errs[0] = fmt.Errorf("there is both %s and a peer certificate; keep one", PeerSecretFile)
	case secret:
		s.peer, errs[0] = secretIdentity(f)
	case ca:
		s.peer, errs[0] = certifiedIdentity(f)
	}
	if f.hasAny(HTTPSCertFile, HTTPSKeyFile) {
		s.https, errs[1] = f.keyPair(HTTPSCertFile, HTTPSKeyFile)
	}
	if f.hasAny(AdminFile) {
		s.admins, errs[2] = parseLines(f, AdminFile, auth.ParseHash)
	}
	return s, cmp.Or(errs[:]...)
}

// missing names a file for each part that is nil.
func (s *snapshot) missing() []string {
	var names []string
	for name, absent := range map[string]bool{PeerSecretFile: s.peer == nil, HTTPSCertFile: s.https == nil, AdminFile: s.admins == nil} {
		if absent {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// A Dir is a directory of credentials. Which parts it has is fixed when it is opened.
type Dir struct {
	path    string
	current atomic.Pointer[snapshot]
	peers   peerConns
}

// Open reads a directory. The empty path gives one without any credentials.
func Open(path string) (*Dir, error) {
	d, found := &Dir{path: path}, files{}
	var err error
	if path != "" {
		_, err = os.ReadDir(path)
		if err == nil {
			found, err = readFiles(path, fileNames)
		}
	}
	s, parseErr := parse(found)
	if err := cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("cannot use the credentials in %s: %w", path, err)
	}
	d.current.Store(s)
	return d, nil
}

// Missing names the files that the directory needs to protect everything.
func (d *Dir) Missing() []string { return d.current.Load().missing() }

// Admins returns the hashes of the node's own admin tokens; nil if it demands no token.
func (d *Dir) Admins() []auth.Hash { return d.current.Load().admins }

// Reloaded returns a channel that is closed when the present credentials are replaced.
func (d *Dir) Reloaded() <-chan struct{} { return d.current.Load().replaced }

// HTTPS returns the settings for serving clients; nil if that is plain HTTP.
func (d *Dir) HTTPS() *tls.Config {
	if d.current.Load().https == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.current.Load().https, nil },
	}
}

// Follow takes up changes to the files until ctx ends. While they are unusable,
// as between the writing of a certificate and of its key, the last good ones stay.
func (d *Dir) Follow(ctx context.Context, log *slog.Logger) {
	var reported time.Time
	for d.path != "" && tasks.Sleep(ctx, reloadEvery, nil) {
		changed, err := d.reload()
		if changed {
			log.Info("reloaded the credentials", "dir", d.path)
		}
		if err == nil {
			reported = time.Time{}
		} else if time.Since(reported) >= remindEvery {
			log.Warn("cannot reload the credentials; keeping the last good ones", "dir", d.path, "err", err)
			reported = time.Now()
		}
	}
}

func (d *Dir) reload() (changed bool, err error) {
	old := d.current.Load()
	found, err := readFiles(d.path, fileNames)
	if err != nil || maps.EqualFunc(found, old.files, bytes.Equal) {
		return false, err
	}
	next, err := parse(found)
	if err != nil {
		return false, err
	}
	if !slices.Equal(next.missing(), old.missing()) {
		return false, errors.New("a file has come or gone; turning a protection on or off takes a restart")
	}
	d.current.Store(next)
	close(old.replaced)
	d.peers.dropUntrusted(next.peer)
	return true, nil
}
