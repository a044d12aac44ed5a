package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/admin"
)

const someKeys = 20

func fill(t *testing.T, s server) {
	t.Helper()
	for i := range someKeys {
		put(t, s.url, fmt.Sprint("k", i), "v")
	}
}

func TestADryRunSaysWhoSendsHowMuchAndChangesNothing(t *testing.T) {
	t.Parallel()
	a, b := serveNew(t, "a"), serveNew(t, "b")
	fill(t, a)
	b.kvd("join", a.peer, "--dry-run").exits(exitDone, "nothing has changed").says(`\n  a +b +8 +[1-9]\d* B\n`)
	if members := a.view().Members; len(members) != 1 {
		t.Fatalf("after a dry run, the members are %+v", members)
	}
}

func TestJoinAndLeaveReturnOnceTheDataHasMoved(t *testing.T) {
	t.Parallel()
	a, b := serveNew(t, "a"), serveNew(t, "b")
	fill(t, a)
	a.kvd("join", b.peer).exits(exitFailed, "holds 20 keys")
	b.kvd("join", a.peer).exits(exitDone, "b has joined")
	if status := b.view(); !status.Settled || status.Keys != someKeys {
		t.Fatalf("after the join: %+v", status)
	}

	start(t, []string{"KVD_FORCE=true"}, "leave", "--url", a.url).exits(exitFailed, "pass --force")
	a.kvd("leave", "nobody").exits(exitFailed, `no member is named "nobody"`)
	a.kvd("leave", "--force").exits(exitDone, "a has handed everything over")
	a.exits(exitDone, "left the cluster")
	wantValue(t, b.url, "k7", "v")
}

func TestRemoveAndReplicasReturnOnceTheCopiesAreMade(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a")
	b, c := a.join("b"), a.join("c")
	d := a.join("d")
	fill(t, a)
	a.kvd("remove", "d").exits(exitFailed, "it is running")
	d.stop()
	a.kvd("remove", "d").exits(exitDone, "d is removed, and")
	for _, s := range []server{a, b, c} {
		if status := s.view(); status.Keys != someKeys || len(status.Members) != 3 {
			t.Errorf("after the removal: %+v", status)
		}
	}

	a.kvd("replicas", "2").exits(exitDone, "from 3 to 2")
	copies := 0
	for _, m := range a.view().Members {
		copies += m.Partitions
	}
	if copies != 2*8 {
		t.Errorf("8 partitions have %d copies", copies)
	}
}

func TestAStalledLeaveSaysWhyAndCanBeCancelled(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a", "--replicas", "2")
	a.join("b")
	a.join("c").stop()

	a.kvd("leave", "b", "--no-wait").exits(exitDone, "has agreed")
	a.kvd("status").exits(exitDone, ": moving", "leaving", "Moving: ")
	a.kvd("leave", "b", "--timeout", "1ms").exits(exitFailed, "not done after 1ms", "the move goes on")
	interrupted, waiting := a.kvd("leave", "b"), a.kvd("leave", "b")
	interrupted.says("Waiting: c ")
	waiting.says("Waiting: c ")
	interrupted.signal()
	interrupted.exits(exitFailed, "the move goes on")

	a.kvd("cancel").exits(exitDone, "b stays")
	waiting.exits(exitFailed, "the leave was cancelled")
	a.kvd("cancel").exits(exitDone, "no move to cancel")
}

func TestRecoverSaysWhatIsMissingAndFromSuppliesIt(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a", "--replicas", "1")
	b, c := a.join("b"), a.join("c")
	for _, s := range []server{b, c} {
		s.await("three settled members", func(status admin.Status) bool { return status.Settled && len(status.Members) == 3 })
	}
	fill(t, a)
	surviving := a.view().Keys + b.view().Keys
	start(t, nil, "recover", "--data", a.dir).exits(exitFailed, "in use")
	for _, s := range []server{a, b, c} {
		s.stop()
	}
	start(t, nil, "recover", "--data", a.dir, "--from", b.dir).exits(exitDone,
		fmt.Sprintf("with %d keys", surviving), "Not included: the data of c.", "Missing: the keys of")
	if status := serveIn(t, a.dir).view(); status.Keys != surviving || len(status.Members) != 1 {
		t.Errorf("after recovering %d keys: %+v", surviving, status)
	}
}

func TestInspectFindsAnyKeyAndShowsItAsText(t *testing.T) {
	t.Parallel()
	a := serveNew(t, "a")
	const key = "a+b c/../%\x1b[2J\xff"
	request(t, http.MethodPut, a.url+"/types/t/props", `{"props":{}}`, http.StatusNoContent)
	for _, value := range []string{"one", "three"} {
		request(t, http.MethodPut, a.url+"/types/t/buckets/b/keys/"+url.QueryEscape(key), value, http.StatusNoContent)
	}
	a.kvd("inspect", "--type", "t", "b", key).exits(exitDone, `"a+b c/../%\x1b[2J\xff"`, ", 3 B\n", ", 5 B\n", "agree")
	a.kvd("inspect", "b", key).exits(exitDone).says(`^There is no such key\.\n`)
	a.kvd("inspect", "--json", "b", key).exits(exitDone, `"state": "absent"`)
	a.kvd("inspect", "--type", "nothing", "b", key).exits(exitFailed, `"nothing"`)
}

func TestInspectShowsWhereOwnersDiffer(t *testing.T) {
	copies := []admin.Copy{
		{Node: "a", State: "value", Clock: []string{"x@1"}, Siblings: []admin.Sibling{{Dot: "x@1", Request: "r1", Bytes: 5}}},
		{Node: "b", State: "no answer"},
		{
			Node: "c", State: "deleted", Clock: []string{"x@1", "y@2"},
			Siblings: []admin.Sibling{{Dot: "y@2", Request: "r2", Tombstone: true}}, Receipts: []admin.Receipt{{Request: "r1", Dot: "x@1"}},
		},
	}
	const want = `           a      b          c
state      value  no answer  deleted
sibling    yes    ?          -        x@1, request r1, 5 B
tombstone  -      ?          yes      y@2, request r2
clock      yes    ?          yes      x@1
clock      -      ?          yes      y@2
receipt    -      ?          yes      x@1, request r1
`
	if got := copyTable(copies); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	for owners, want := range map[int]string{1: "The copies agree.", 2: "Only 1 of 2 copies could be read.", 3: "The copies differ."} {
		if got := verdict(copies[:owners]); got != want {
			t.Errorf("of %d owners: %q, want %q", owners, got, want)
		}
	}
	joining := []admin.Copy{copies[0], {Node: "d", State: "absent", Receiving: true}}
	if got := copyTable(joining) + verdict(joining); !strings.Contains(got, "d (receiving)") || !strings.HasSuffix(got, "The copies agree.") {
		t.Errorf("with a joiner:\n%s", got)
	}
}

func TestWhatAServerSendsStaysText(t *testing.T) {
	for name, c := range map[string]struct {
		code, exit int
		body, want string
	}{
		"a status":        {200, exitDone, `{"cluster":"\u001b1","node":"\u001b2","members":[{"name":"\u001b3"}],"warnings":[{"text":"\u001b4"}]}`, `\x1b3`},
		"a refusal":       {503, exitFailed, "not\x1b ready", `not\x1b ready`},
		"a web page":      {200, exitFailed, "<html>\x1b", "does not seem to be a kvd node"},
		"some other JSON": {200, exitFailed, "{}", "does not seem to be a kvd node"},
	} {
		t.Run(name, func(t *testing.T) {
			stub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Request-Id", "1")
				w.WriteHeader(c.code)
				_, _ = io.WriteString(w, c.body)
			}))
			defer stub.Close()
			ran := start(t, nil, "status", "--url", stub.URL).exits(c.exit, c.want)
			if output := ran.stdout.String() + ran.stderr.String(); strings.Contains(output, "\x1b") {
				t.Errorf("an escape reached the terminal: %q", output)
			}
		})
	}
}
