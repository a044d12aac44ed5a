package credentials

import (
	"crypto/x509"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/kvd/kvd/internal/service/auth"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// create returns a new directory from Create, and the node's directory in it.
func create(t *testing.T, hosts ...string) (dir, node string) {
	dir = filepath.Join(t.TempDir(), "credentials")
	check(t, Create(dir, hosts))
	return dir, filepath.Join(dir, NodeDir)
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

// contents returns every file under dir.
func contents(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(filepath.Join(dir, name))
		all[name] = string(text)
		return err
	}))
	return all
}

func open(t *testing.T, node string) *Dir {
	t.Helper()
	d, err := Open(node)
	check(t, err)
	return d
}

// validFor returns those of the hosts for which a client that trusts the CA accepts the node.
func validFor(t *testing.T, dir string, hosts ...string) []string {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(contents(t, dir)[CACertFile]))
	cert, err := open(t, filepath.Join(dir, NodeDir)).HTTPS().GetCertificate(nil)
	check(t, err)
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool {
		_, err := cert.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host})
		return err != nil
	})
}

func TestCreateMakesAllThatANodeNeeds(t *testing.T) {
	dir, node := create(t, "DB1.example.", "192.0.2.1", "2001:db8::1", "*.kvd.example")
	made := contents(t, dir)
	names := []string{"admin.token", "ca.crt", "ca.key", "node/admin.sha256", "node/https.crt", "node/https.key", "node/peer.secret"}
	if got := slices.Sorted(maps.Keys(made)); !slices.Equal(got, names) {
		t.Fatalf("made %v", got)
	}
	for _, name := range append(names, ".", NodeDir) {
		info, err := os.Stat(filepath.Join(dir, name))
		check(t, err)
		if runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
	d := open(t, node)
	if d.Missing() != nil || !slices.Equal(d.Admins(), []auth.Hash{auth.HashOf(strings.TrimSpace(made[AdminTokenFile]))}) {
		t.Errorf("lacks %v, and has the admins %v", d.Missing(), d.Admins())
	}
	hosts := []string{"db1.example", "192.0.2.1", "2001:db8::1", "a.kvd.example", "localhost", "127.0.0.1", "::1"}
	if got := validFor(t, dir, append(hosts, "db2.example", "192.0.2.2")...); !slices.Equal(got, hosts) {
		t.Errorf("the certificate is valid for %v", got)
	}
	other, _ := create(t)
	for name, text := range contents(t, other) {
		if made[name] == text {
			t.Errorf("two clusters have the same %s", name)
		}
	}
}

func TestAFailedCreateChangesNothing(t *testing.T) {
	dir := t.TempDir()
	for _, host := range []string{"", "db1:8098", "https://db1", "a,b", "[::1]", "bücher.example"} {
		if err := Create(dir, []string{host}); err == nil || !strings.Contains(err.Error(), "neither a host name") {
			t.Errorf("%q: got %v", host, err)
		}
	}
	write(t, dir, CAKeyFile, "precious")
	if err := Create(dir, nil); err == nil || !strings.Contains(err.Error(), "already") {
		t.Errorf("got %v", err)
	}
	if got := contents(t, dir); !maps.Equal(got, map[string]string{CAKeyFile: "precious"}) {
		t.Errorf("the directory holds %v", slices.Collect(maps.Keys(got)))
	}
}

func TestRenewAddsHostsAndChangesOneFile(t *testing.T) {
	dir, node := create(t, "a.example", "192.0.2.1")
	before := contents(t, dir)
	check(t, Renew(dir, []string{"b.example", "a.example"}))
	hosts := []string{"a.example", "b.example", "192.0.2.1", "localhost"}
	if got := validFor(t, dir, hosts...); !slices.Equal(got, hosts) {
		t.Errorf("the certificate is valid for %v", got)
	}
	after := contents(t, dir)
	maps.DeleteFunc(after, func(name, text string) bool { return before[name] == text })
	if got := slices.Collect(maps.Keys(after)); !slices.Equal(got, []string{"node/https.crt"}) {
		t.Errorf("changed %v", got)
	}
	if err := Renew(node, nil); err == nil || !strings.Contains(err.Error(), "no ca.crt") {
		t.Errorf("got %v", err)
	}
}

func TestFilesMayComeFromAnyEditor(t *testing.T) {
	_, node := create(t)
	plain, saved := open(t, node).current.Load(), contents(t, node)
	for name, resave := range map[string]func(string) (string, error){
		"UTF-16":    unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
		"BOM":       unicode.UTF8BOM.NewEncoder().String,
		"CRLF":      func(text string) (string, error) { return strings.ReplaceAll(text, "\n", "\r\n"), nil },
		"commented": func(text string) (string, error) { return "# since May\n\n" + strings.TrimSpace(text) + " ", nil },
	} {
		for file, text := range saved {
			text, err := resave(text)
			check(t, err)
			write(t, node, file, text)
		}
		got := open(t, node).current.Load()
		if !slices.Equal(got.admins, plain.admins) || !got.https.Leaf.Equal(plain.https.Leaf) || !reflect.DeepEqual(got.peer.cert.PrivateKey, plain.peer.cert.PrivateKey) {
			t.Errorf("%s files give other credentials", name)
		}
	}
}

func TestBadFilesAreNamedAndNotQuoted(t *testing.T) {
	secret := NewPeerSecret()
	other, _ := create(t)
	for _, c := range []struct{ file, text, complaint string }{
		{PeerSecretFile, "# none\n", "peer.secret is empty"},
		{PeerSecretFile, secret + "\n" + secret[1:], "peer.secret, line 2"},
		{AdminFile, "kvd_" + secret, "admin.sha256, line 1"},
		{AdminFile, "", "admin.sha256 is empty"},
		{HTTPSKeyFile, contents(t, other)[CAKeyFile], "does not match"},
		{PeerCAFile, contents(t, other)[CACertFile], "keep one"},
	} {
		_, node := create(t)
		write(t, node, c.file, c.text)
		if _, err := Open(node); err == nil || !strings.Contains(err.Error(), c.complaint) || strings.Contains(err.Error(), secret[1:]) {
			t.Errorf("got %v, want %q", err, c.complaint)
		}
	}
	if _, err := Open(filepath.Join(other, "misspelt")); err == nil {
		t.Error("a directory that does not exist was opened")
	}
}

// Were it accepted, whoever has a node's HTTPS key could be a peer.
func TestAServersCertificateIsNotAPeers(t *testing.T) {
	dir, _ := create(t)
	made, node := contents(t, dir), t.TempDir()
	write(t, node, PeerCertFile, made["node/https.crt"])
	write(t, node, PeerKeyFile, made["node/https.key"])
	write(t, node, PeerCAFile, made[CACertFile])
	if _, err := Open(node); err == nil || !strings.Contains(err.Error(), "client authentication") {
		t.Errorf("got %v", err)
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestTheLastGoodFilesStayWhileAMistakeIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, node := create(t)
		d, log, done := open(t, node), make(lines, 100), make(chan struct{})
		go func() {
			defer close(done)
			d.Follow(t.Context(), slog.New(slog.NewTextHandler(log, nil)))
		}()
		t.Cleanup(func() { <-done })
		first, second := d.Admins()[0], auth.HashOf("second")
		expect := func(admin auth.Hash, logged ...string) {
			t.Helper()
			time.Sleep(3*reloadEvery + time.Millisecond) // on the bubble's clock
			if !slices.Equal(d.Admins(), []auth.Hash{admin}) || len(log) != len(logged) {
				t.Fatalf("has the admins %v, and logged %d lines", d.Admins(), len(log))
			}
			for _, want := range logged {
				if line := <-log; !strings.Contains(line, want) {
					t.Errorf("logged %q, want %q", line, want)
				}
			}
		}
		for range 2 {
			check(t, os.Remove(filepath.Join(node, AdminFile)))
			expect(first, "takes a restart")
			write(t, node, AdminFile, first.String()+"\n")
			expect(first)
		}
		write(t, node, AdminFile, "")
		expect(first, "is empty")
		time.Sleep(remindEvery)
		expect(first, "is empty")
		write(t, node, AdminFile, second.String())
		expect(second, "reloaded")
	})
}
