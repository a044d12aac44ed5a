package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

func TestTokensReachTheAdmin(t *testing.T) {
	s := newSite(t)
	const token = `{"name":"app@eu","grants":[{"right":"write","type":"default","bucket":"b"},{"right":"read"}]}`
	s.do("POST /admin/tokens", token).is(200, "Cache-Control: no-store").holds(`{"secret":"secret-of-app@eu"}` + "\n")
	s.do("POST /admin/tokens", `{"name":"scraper"}`).is(200)
	for body, complaint := range map[string]string{
		``:                 "no name",
		`{"name":"a b"}`:   "no name",
		`{"name":"admin"}`: "choose another",
		`{"name":"a","grants":[{"right":"all"}]}`:                                            "no right",
		`{"name":"a","grants":[{"right":"read","bucket":"b"}]}`:                              "needs a type",
		`{"name":"a","grants":[{"right":"read","typ":"t"}]}`:                                 "typ",
		`{"name":"a","grants":[{"right":"read","type":""}]}`:                                 "leave it out",
		`{"name":"a","grants":[{"right":"read","type":"t","bucket":null}]}`:                  "leave it out",
		`{"name":"a","grants":[{"right":"read","type":{"base64":"/w=="}}]}`:                  "UTF-8",
		`{"name":"a","grants":[{"right":"read","type":"` + strings.Repeat("t", 256) + `"}]}`: "255",
	} {
		s.do("POST /admin/tokens", body).is(400, "X-Kvd-Outcome: not-applied").mentions(complaint)
	}
	s.get("/admin/tokens").is(200).holds(`{"tokens":[` + token + `,{"name":"scraper","grants":[]}]}` + "\n")
	s.do("DELETE /admin/tokens/app%40eu", "").is(204)
	if !slices.Equal(s.revoked, []string{"app@eu"}) {
		t.Errorf("revoked %q", s.revoked)
	}

	s.adminErr = admin.Refusal("no")
	s.do("POST /admin/tokens", token).is(409).holds("no\n")
	s.do("DELETE /admin/tokens/a", "").is(404)
	s.adminErr = errors.New("no majority")
	s.do("DELETE /admin/tokens/a", "").is(503, "X-Kvd-Outcome: unknown")
}

func (n *node) RotateToken(_ context.Context, name string, grace time.Duration) (admin.Rotation, error) {
	n.revoked = append(n.revoked, name+" after "+grace.String())
	return admin.Rotation{Secret: "next-of-" + name}, n.adminErr
}

func TestARotationTakesOnlyAGraceThatIsClear(t *testing.T) {
	s := newSite(t)
	const rotate = "POST /admin/tokens/app/rotate"
	s.do(rotate, "").is(200, "Cache-Control: no-store").holds(`{"secret":"next-of-app"}` + "\n")
	s.do(rotate, `{"grace_seconds":90}`).is(200)
	s.do(rotate+"?grace_seconds=90", "").is(400).mentions("JSON body")
	for _, body := range []string{`{"grace":90}`, `{"grace_seconds":null}`, `{"grace_seconds":-1}`, `{"grace_seconds":"1h"}`, `{"grace_seconds":2592001}`} {
		s.do(rotate, body).is(400, "X-Kvd-Outcome: not-applied").mentions("grace")
	}
	if !slices.Equal(s.revoked, []string{"app after 0s", "app after 1m30s"}) {
		t.Errorf("rotated %q", s.revoked)
	}
	for err, status := range map[error]int{admin.ErrNoToken: 404, admin.Refusal("no"): 409, errors.New("no majority"): 503} {
		s.adminErr = err
		s.do(rotate, "").is(status)
	}
}

func TestProfiles(t *testing.T) {
	s := newSite(t)
	const gzip = "\x1f\x8b"
	s.get("/debug/pprof/").is(200).mentions("profile\n").mentions("heap\n")
	s.get("/debug/pprof/heap").is(200).mentions(gzip)
	s.get("/debug/pprof/goroutine?debug=1").is(200).mentions("TestProfiles")
	s.get("/debug/pprof/profile?seconds=1").is(200).mentions(gzip)
	s.get("/debug/pprof/profile?seconds=61").is(400)
	s.get("/debug/pprof/heap?seconds=1").is(400)
	s.get("/debug/pprof/other").is(404)
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(get, "/debug/pprof/", nil)); pattern != "" {
		t.Errorf("an embedding program would serve %s to anyone", pattern)
	}
}
