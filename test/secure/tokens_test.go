package secure

import (
	"bytes"
	"context"
	"encoding/base64"
	"io/fs"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/test/internal/rig"
)

const writesB = `{"right":"write","type":"default","bucket":"b"}`

func TestEveryRouteOfARealNodeRefusesWhomItShould(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 1}, nil)
	revoked, weak := c.createToken(0, "revoked", `{"right":"admin"}`), c.createToken(0, "weak", `{"right":"admin","type":"other"}`)
	c.do(0, revoked, "DELETE /admin/tokens/revoked", "").is(204)
	epoch := c.Machine(0).Node().State().Epoch()

	var open, forAnyToken []string
	for _, route := range routesIn(t, c.do(0, "", "GET /openapi.yaml", "").is(200).body) {
		line := route.line("b")
		if route.open {
			open = append(open, line)
			if r := c.do(0, "", line, ""); r.status != 200 && r.status != 404 {
				r.is(200)
			}
			continue
		}
		for _, secret := range []string{"", auth.NewSecret(), revoked, auth.HashOf(c.admin).String()} {
			c.do(0, secret, line, `{"props":{"r":1}}`).is(401, `WWW-Authenticate: Bearer realm="kvd"`)
		}
		if c.do(0, weak, line, `{"props":{"r":1}}`).status != http.StatusForbidden {
			forAnyToken = append(forAnyToken, line)
		}
	}
	for got, want := range map[*[]string]string{
		&open:        "GET /, GET /admin, GET /admin/assets/b, GET /livez, GET /openapi.yaml, GET /ping, GET /readyz",
		&forAnyToken: "GET /admin/buckets, GET /admin/top, GET /buckets, GET /metrics, GET /props, GET /riak, GET /stats, POST /batch",
	} {
		if slices.Sort(*got); strings.Join(*got, ", ") != want {
			t.Errorf("got %q, want %s", *got, want)
		}
	}
	status, err := c.Machine(0).Node().Status(t.Context())
	if err != nil || status.Requests.Reads+status.Requests.Writes+status.Requests.Queries > 0 || status.Epoch != uint64(epoch) {
		t.Errorf("a refused request had an effect: %+v, %v", status, err)
	}
}

func TestATokenIsTheWholeClusters(t *testing.T) {
	t.Parallel()
	c := newCluster(t, rig.Config{Nodes: 3}, nil)
	app, scraper := c.createToken(0, "app", writesB), c.createToken(1, "scraper", "")
	c.do(2, c.admin, "POST /admin/tokens", `{"name":"app"}`).is(409).mentions("already")
	c.do(2, c.admin, "PUT /buckets/hidden/keys/k?timeout=60000", storedValue).is(204)
	for i := range 3 {
		c.awaitStatus(i, app, 404)
		c.awaitStatus(i, scraper, 403)
	}
	for i := range 3 {
		c.do(i, "", "PUT "+k, storedValue, "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("riak:"+app))).is(204)
		c.do(i, app, "GET /buckets?buckets=true&timeout=60000", "").is(200).mentions(`["b"]`)
		c.do(i, scraper, "GET /metrics", "").is(200).mentions("kvd_request_duration_seconds")
	}
	c.do(2, c.admin, "GET /admin/tokens", "").is(200).mentions(`{"tokens":[{"name":"app","grants":[` + writesB + `]},{"name":"scraper","grants":[]}]}`)

	// The mistakes that would most easily put a secret in a log.
	c.do(0, "", "GET "+k+"&token="+app, "").is(401)
	c.do(0, app+"x", "GET "+k, "").is(401)
	c.do(0, c.admin, "DELETE /admin/tokens/"+app, "").is(404)
	c.do(0, c.admin, "DELETE /admin/tokens/admin", "").is(404).mentions(credentials.AdminFile)
	c.do(0, app, "POST /batch", `{"ops":[{"op":"put","content":"`+storedValue+`"}]}`).is(400)
	if r := send(t, c.HTTP, "http://"+c.Machine(0).HTTPAddr, "PUT "+k, storedValue, "Authorization: Bearer "+app); r.status == 204 {
		t.Error("the node serves plain HTTP")
	}
	send(t, c.HTTP, "http://"+c.Machine(0).PeerAddr, "PUT "+k, storedValue, "Authorization: Bearer "+app).is(0)
	install(t, c.dirs[0], credentials.AdminFile, c.admin)
	c.awaitLog(0, 0, "cannot reload")

	// A node that was down catches up.
	check(t, c.Machine(2).Node().Close())
	c.do(0, app, "PUT /buckets/b/keys/k?pw=all&timeout=100", storedValue).is(503)
	c.awaitLog(0, 0, "request failed")
	c.do(1, c.admin, "DELETE /admin/tokens/app?timeout=1000", "").is(503).mentions("n2 did not confirm")
	successor := c.createToken(0, "app", writesB)
	c.Start(2)
	for i := range 3 {
		c.awaitStatus(i, successor, 200)
		c.do(i, app, "GET "+k, "").is(401)
	}

	check(t, c.Machine(1).Node().Close())
	var stored []byte
	data := os.DirFS(c.Machine(1).Dir)
	check(t, fs.WalkDir(data, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(data, name)
		stored = append(stored, content...)
		return err
	}))
	if !bytes.Contains(stored, []byte("scraper")) || bytes.Contains(stored, []byte(scraper[:12])) {
		t.Error("the disk should have a token's name, and not its secret")
	}
}

// On a simulated clock no member is too slow to be waited for, so there is no need to poll.
func TestATokenChangeHasReachedEveryNodeWhenItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 5, Simulated: true}, nil)
		app := c.createToken(0, "app", writesB)
		for i := range 5 {
			c.do(i, app, "GET "+k, "").is(404)
		}
		c.do(4, c.admin, "DELETE /admin/tokens/app", "").is(204)
		for i := range 5 {
			c.do(i, app, "GET "+k, "").is(401)
		}
	})
}

func TestARevocationDoesNotSucceedWhileAMemberMayAcceptTheToken(t *testing.T) {
	for _, crash := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
			app := c.createToken(0, "app", writesB)
			if c.Partition(2); crash {
				c.Crash(2)
			}
			// Nor does a repeat say that there is no such token, also once the member is known to be down.
			for via := range 2 {
				c.do(via, c.admin, "DELETE /admin/tokens/app", "").is(503, "X-Kvd-Outcome: unknown").mentions("n2 did not confirm")
				c.do(via, app, "GET "+k, "").is(401)
				time.Sleep(time.Minute)
			}
			if c.Net.Heal(); crash {
				c.Start(2)
			}
			c.do(0, c.admin, "DELETE /admin/tokens/app", "").is(404)
			c.do(2, app, "GET "+k+"&r=1", "").is(401)
		})
	}
}

func TestAnOldCopyOfADiskDoesNotBringBackAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 3, Simulated: true}, nil)
		app := c.createToken(0, "app", writesB)
		old := c.Machine(2).Disk.Clone()
		c.do(0, c.admin, "DELETE /admin/tokens/app", "").is(204)
		c.Crash(2)
		c.Machine(2).Disk = old
		c.Partition(2)
		c.Start(2)

		c.do(2, app, "GET /metrics", "").is(503)

		c.Net.Heal()
		c.awaitStatus(2, app, 401)
	})
}

func TestANodeThatWaitsToJoinSendsClientsElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 1, Simulated: true}, nil)
		app, joiner := c.createToken(0, "app", writesB), c.NewMachine()
		c.Partition(joiner)
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		joined := make(chan error, 1)
		go func() { joined <- c.TryStart(ctx, joiner) }()
		synctest.Wait()

		do := func(secret, line, body string) reply {
			return send(t, c.HTTP, "https://127.0.1.2:8098", line, body, "Authorization: Bearer "+secret)
		}
		do("", "PUT "+k, storedValue).is(401)
		do(app, "PUT "+k, storedValue).is(503, "X-Kvd-Outcome: not-applied")
		stateless := []string{"GET /metrics", "GET /stats", "GET /debug/pprof"}
		for _, route := range routesIn(t, do("", "GET /openapi.yaml", "").is(200).body) {
			switch line := route.line("heap"); {
			case route.open:
			case slices.Contains(stateless, strings.TrimSuffix(line, "/heap")):
				do(c.admin, line, "").is(200)
			case line == "POST /admin/tokens":
				do(c.admin, line, `{"name":"t"}`).is(503).mentions("waiting to join")
			default:
				do(c.admin, line, "").is(503).mentions("waiting to join")
			}
		}
		c.Net.Heal()
		check(t, <-joined)
		do(app, "PUT "+k, storedValue).is(204)
	})
}

func TestTheAdminTokenCanBeReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, rig.Config{Nodes: 1, Simulated: true}, nil)
		next := auth.NewSecret()
		c.reconfigure(credentials.AdminFile, auth.HashOf(next).String()+"\n"+auth.HashOf("").String(), 0)
		for secret, status := range map[string]int{next: 200, c.admin: 401, "": 401} {
			c.do(0, secret, "GET /admin/tokens", "").is(status)
		}
	})
}
