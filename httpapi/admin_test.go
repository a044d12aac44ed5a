package httpapi

import (
	"errors"
	"slices"
	"testing"

	"github.com/kvd/kvd/internal/admin"
)

func TestChangesReachTheAdmin(t *testing.T) {
	s := newSite(t)
	s.do("POST /admin/join", `{"peer":"127.0.0.1:8099"}`).is(200, asJSON).mentions(`"epoch":13`)
	s.do("POST /admin/leave", "").is(200)
	s.do("POST /admin/remove?timeout=60001", `{"name":"c","force":true}`).is(400).mentions("60000")
	s.do("POST /admin/remove?timeout=100", `{"name":"c","force":true}`).is(200)
	s.do("POST /admin/cancel", `{}`).is(200)
	s.do("POST /admin/replicas", `{"replicas":5,"dry_run":true}`).is(200)

	s.do("POST /admin/leave", `{"dryrun":true}`).is(400).mentions("dryrun")
	s.do("POST /admin/leave?dry_run=true", "").is(400).mentions("dry_run")
	s.do("POST /admin/leave", `{"peer":"c"}`).is(400).mentions("peer")
	s.do("POST /admin/cancel", `{"name":"c"}`).is(400).mentions("name")
	s.do("POST /admin/replicas", `{"replicas":"5"}`).is(400).mentions("replicas")
	s.do("POST /admin/leave", "", "Sec-Fetch-Site: cross-site").is(403)
	s.get("/admin/leave").is(405, "Allow: POST")

	want := []admin.Change{
		{Action: admin.Join, Peer: "127.0.0.1:8099"},
		{Action: admin.Leave},
		{Action: admin.Remove, Name: "c", Force: true},
		{Action: admin.Cancel},
		{Action: admin.SetReplicas, Replicas: 5, DryRun: true},
	}
	if !slices.Equal(s.changes, want) {
		t.Errorf("the admin got %v, want %v", s.changes, want)
	}

	s.adminErr = admin.Refusal("too few members")
	s.do("POST /admin/leave", "").is(409, "X-Kvd-Outcome: not-applied").holds("too few members\n")
	s.adminErr = errors.New("no majority")
	s.do("POST /admin/leave", "").is(503, "X-Kvd-Outcome: unknown").holds("no majority\n")
}

func TestStatusAndInspect(t *testing.T) {
	s := newSite(t)
	s.get("/admin/status").is(200, asJSON).mentions(`"epoch":12`)
	s.get("/admin/inspect/types/t" + k).is(404)
	s.setProps("/types/t/props", "").is(204)
	s.put("/types/t"+k+"%2F", "v").is(204)
	s.get("/admin/inspect/types/t" + k + "%2F").is(200).mentions(`"partition":1`)
	s.get("/admin/inspect" + k + "%2F").is(200).mentions(`"partition":0`)
}
