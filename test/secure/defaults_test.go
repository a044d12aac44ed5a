package secure

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
	"github.com/kvd/kvd/test/internal/rig"
)

var errListened = errors.New("the node went on to listen")

// noNetwork opens no socket, whatever addresses a test gives a node.
type noNetwork struct{}

func (noNetwork) Listen(string) (net.Listener, error)            { return nil, errListened }
func (noNetwork) Dial(context.Context, string) (net.Conn, error) { return nil, errListened }

func TestANodeListensBeyondLoopbackOnlyWithCredentialsOrConsent(t *testing.T) {
	whole, partial := filepath.Join(initialise(t), credentials.NodeDir), filepath.Join(initialise(t), credentials.NodeDir)
	check(t, os.Remove(filepath.Join(partial, credentials.AdminFile)))
	const refusal = "kvd init DIR HOST"
	for _, c := range []struct {
		settings  node.Settings
		complaint string
	}{
		{node.Settings{HTTPAddr: ":8098"}, refusal},
		{node.Settings{HTTPAddr: "0.0.0.0:8098"}, refusal},
		{node.Settings{PeerAddr: "[::]:8099"}, refusal},
		{node.Settings{PeerAddr: "192.0.2.1:8099"}, refusal},
		{node.Settings{HTTPAddr: "localhost.example:8098"}, refusal},
		{node.Settings{PBAddr: ":8087"}, refusal},
		{node.Settings{Advertise: "db1.example:8099"}, refusal},
		{node.Settings{Credentials: partial}, "lacks admin.sha256"},
		{node.Settings{Credentials: filepath.Dir(whole)}, "lacks admin.sha256 and https.crt and peer.secret"},
		{node.Settings{Credentials: whole + "s", Insecure: true}, "cannot use the credentials"},

		{node.Settings{HTTPAddr: "localhost:8098", PeerAddr: "[::1]:8099"}, ""},
		{node.Settings{HTTPAddr: "127.0.0.2:8098"}, ""},
		{node.Settings{HTTPAddr: ":8098", Insecure: true}, ""},
		{node.Settings{HTTPAddr: ":8098", PBAddr: ":8087", Credentials: whole}, ""},
		{node.Settings{HTTPAddr: ":8098", Credentials: partial, Insecure: true}, ""},
	} {
		c.settings.DataDir, c.settings.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
		_, err := node.Start(t.Context(), c.settings, node.Machine{
			Network: noNetwork{}, Disk: func() (storage.Engine, error) { return fakedisk.New().Open(), nil },
		})
		if c.complaint == "" && !errors.Is(err, errListened) ||
			c.complaint != "" && (!errors.Is(err, node.ErrSettings) || !strings.Contains(err.Error(), c.complaint)) {
			t.Errorf("%+v: got %v, want %q", c.settings, err, c.complaint)
		}
	}
}

func TestWebPagesCannotUseANodeOnLoopback(t *testing.T) {
	c := rig.New(t, rig.Config{Nodes: 1, Settings: func(_ int, s *node.Settings) { s.Partitions = 8 }})
	do := func(line, body string, headers ...string) reply {
		return send(t, c.HTTP, c.URL(0), line, body, headers...)
	}
	const notApplied = "X-Kvd-Outcome: not-applied"
	for _, host := range []string{"site.example", "site.example:8098", "localhost.example", "127.0.0.1.example", "0.0.0.0"} {
		do("PUT "+k, "v", "Host: "+host).is(403, notApplied).mentions("--insecure")
		do("GET /admin/status", "", "Host: "+host).is(403)
	}
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://site.example", "Origin: null"} {
		for _, line := range []string{"POST " + k, "PUT " + k, "DELETE " + k, "POST /batch", "POST /admin/leave", "POST /admin/tokens"} {
			do(line, `{"name":"t"}`, header).is(403, notApplied).mentions("another site")
		}
	}
	for _, host := range []string{"localhost", "LOCALHOST:8098", "127.0.0.2:1", "[::1]:8098"} {
		do("GET "+k, "", "Host: "+host).is(404)
	}

	const page, html = "<script>alert(1)</script>", "Content-Type: text/html"
	inert := []string{"Content-Security-Policy: sandbox", "X-Content-Type-Options: nosniff"}
	do("PUT /buckets/b/props?timeout=60000", `{"props":{"allow_mult":true}}`).is(204)
	do("PUT "+k+"&returnbody=true", page, html, "Sec-Fetch-Site: same-origin").is(200, inert...).mentions(page)
	do("GET "+k, "").is(200, inert...).mentions(page)
	do("GET "+k, "", "Range: bytes=0-").is(206, inert...).mentions(page)
	do("PUT "+k+"&returnbody=true", page, html).is(300, inert...).mentions(page)
	do("GET "+k, "", "Accept: multipart/mixed").is(300, inert...).mentions(page)
	do("GET /types/%3Cscript%3E/props", "").is(http.StatusNotFound, inert[1], "Content-Type: text/plain; charset=utf-8")

	check(t, c.Machine(0).Node().Close())
	c.Start(0, func(s *node.Settings) { s.Insecure = true })
	do("GET /admin/status", "", "Host: proxy.example").is(200)
}
