package client_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/cli/remote"
	"github.com/kvd/kvd/internal/service/auth"
)

func TestTokensAndTLS(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	must(t, credentials.Create(dir, nil))
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		return data
	}
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(read(credentials.CACertFile))
	node, err := kvd.Start(ctx, kvd.Config{
		DataDir: t.TempDir(), Credentials: filepath.Join(dir, credentials.NodeDir), Partitions: 4, LowMemory: true, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	defer func() { must(t, node.Close()) }()
	admin, err := remote.At(node.URL(), failover.Access{Token: strings.TrimSpace(string(read(credentials.AdminTokenFile))), TLS: trust})
	must(t, err)
	defer admin.Close()
	token, err := admin.CreateToken(ctx, auth.Token{Name: "app", Grants: []auth.Grant{{Right: auth.Write, Type: auth.DefaultType, Bucket: plain.Name}}})
	must(t, err)

	// A refusal that was retried would outlast the test.
	c := connect(t, client.Config{URLs: []string{strings.TrimPrefix(node.URL(), "https://")}, Token: token, TLS: trust, RetryFor: time.Hour})
	wantDenied := func(err, outcome error, status int) {
		t.Helper()
		wantOutcome(t, err, outcome)
		if e, _ := errors.AsType[*client.Error](err); !errors.Is(err, client.ErrDenied) || e.Status != status || strings.Contains(err.Error(), token) {
			t.Fatalf("got %v, want a denial with status %d", err, status)
		}
	}
	must(t, c.Put(ctx, plain.Key("k"), text("v")))
	wantValues(t, c, plain.Key("k"), "v")
	other := client.Bucket{Name: "other"}.Key("k")
	wantDenied(c.Add(ctx, other, text("v")), client.ErrNotApplied, http.StatusForbidden)
	wantDenied(c.SetProps(ctx, plain, client.Props{"w": 1}), client.ErrNotApplied, http.StatusForbidden)
	_, err = c.Get(ctx, other)
	wantDenied(err, nil, http.StatusForbidden)

	err = connect(t, client.Config{URLs: []string{node.URL()}, Token: token, RetryFor: 1}).Add(ctx, plain.Key("k"), text("w"))
	wantOutcome(t, err, client.ErrNotApplied)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted || errors.Is(err, client.ErrDenied) {
		t.Fatalf("without the CA: %v", err)
	}

	must(t, admin.RevokeToken(ctx, "app"))
	wantDenied(c.Add(ctx, plain.Key("k"), text("w")), client.ErrNotApplied, http.StatusUnauthorized)
}

func TestEachNodeIsAskedOnceAboutAnUnknownToken(t *testing.T) {
	var asked [3]atomic.Int32
	var urls []string
	for i := range asked {
		urls = append(urls, serve(t, func(w http.ResponseWriter, _ *http.Request) {
			asked[i].Add(1)
			http.Error(w, "who?", http.StatusUnauthorized)
		}))
	}
	c := connect(t, client.Config{URLs: urls, Token: "new", RetryFor: time.Hour, Patience: patience})
	if _, err := c.Get(t.Context(), plain.Key("k")); !errors.Is(err, client.ErrDenied) {
		t.Fatalf("got %v", err)
	}
	for i := range asked {
		if n := asked[i].Load(); n != 1 {
			t.Errorf("node %d was asked %d times", i, n)
		}
	}
}
