package browser

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kvd/kvd/internal/admin/credentials"
	"github.com/kvd/kvd/internal/node"
	"github.com/kvd/kvd/internal/service/auth"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

const script = `<script>document.title = "ran"</script><img src=x onerror='document.title = "ran"'>`

func (b *tab) expectNoMarkup() {
	b.t.Helper()
	if eval[bool](b, `document.title === "ran" || document.querySelector("main :is(script, img)") !== null`) {
		b.t.Fatalf("a name became markup: %s", eval[string](b, `document.querySelector("main").innerHTML`))
	}
}

func TestNamesStayText(t *testing.T) {
	c, b := start(t, 3)
	key := workload.Key{Bucket: script, Name: script + "/a+b?c#d%e&f=ü" + strings.Repeat("long", 100)}
	put(t, c, key, script, workload.Options{Query: "w=all", Header: http.Header{"X-Riak-Meta-Note": {script}, "X-Riak-Index-Note_bin": {script}}})

	b.submit("#lookup", map[string]string{"bucket": key.Bucket, "key": key.Name})
	b.await("#found", key.Name+" of bucket "+key.Bucket+" is in partition")
	b.await("#found", "n1 value")
	b.expectNoMarkup()
	b.checkViews("names")

	// The node's own sentence repeats this name.
	b.submit("#lookup", map[string]string{"type": "<script>alert(1)</script>"})
	b.await("#found .error", "<script>alert(1)</script>")
	b.expectNoMarkup()

	// A later mistake in the page's script would be stopped by its policy.
	if got := eval[string](b, `try { document.body.innerHTML = "<b>"; "parsed" } catch (error) { error.name }`); got != "TypeError" {
		t.Errorf("a string given as markup was %s", got)
	}
}

func TestAStoredPageRunsNoScript(t *testing.T) {
	const page = `<title>stored</title><p>shown</p>` + script
	unguarded := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
	defer unguarded.Close()
	b := open(t, unguarded.URL)
	if title := eval[string](b, "document.title"); title != "ran" {
		t.Fatalf("the script does not run even from an ordinary server: the title is %q", title)
	}

	c := rig.New(t, rig.Config{Nodes: 1})
	put(t, c, cart(1), page, workload.Options{Header: http.Header{"Content-Type": {"text/html"}}})
	b.do(chromedp.Navigate(c.URL(0) + cart(1).Path()))
	b.await("p", "shown")
	if got := eval[string](b, `document.title + " in origin " + window.origin`); got != "stored in origin null" {
		t.Errorf("the page is %s", got)
	}
}

func TestThePageAsksForAToken(t *testing.T) {
	dir := t.TempDir()
	if err := credentials.Create(dir, nil); err != nil {
		t.Fatal(err)
	}
	adminToken, err := os.ReadFile(filepath.Join(dir, credentials.AdminTokenFile))
	if err != nil {
		t.Fatal(err)
	}
	c := rig.New(t, rig.Config{Nodes: 1, Settings: func(_ int, s *node.Settings) { s.Credentials = filepath.Join(dir, credentials.NodeDir) }})
	create := func(name string, grant auth.Grant) string {
		t.Helper()
		secret, err := c.Machine(0).Node().CreateToken(t.Context(), auth.Token{Name: name, Grants: []auth.Grant{grant}})
		if err != nil {
			t.Fatal(err)
		}
		return secret
	}

	b := open(t, c.URL(0)+"/admin") // as people type it
	b.await("#login", "asks for a token")
	b.expectUnseen("#status, #refusal")
	refusal := ""
	for _, token := range []string{"kvd_wrong", "not ä token", create("reader", auth.Grant{Right: auth.Read, Type: auth.DefaultType, Bucket: "carts"})} {
		b.submit("#login", map[string]string{"token": token})
		b.until("it shows a new refusal", func() bool { got := b.text("#refusal"); return got != "" && got != refusal })
		refusal = b.text("#refusal")
		b.expectUnseen("#status")
	}
	b.checkViews("token")

	b.submit("#login", map[string]string{"token": "Bearer " + create("operator", auth.Grant{Right: auth.Read})})
	b.await(member("n0"), "up")
	b.expectUnseen("#login")
	b.submit("#lookup", map[string]string{"bucket": "carts", "key": "1"})
	b.await("#found", "n0 absent")
	if kept := eval[string](b, `[location.search, location.hash, document.cookie, document.getElementById("token").value,
		...Object.values(localStorage), ...Object.values(sessionStorage)].join("")`); kept != "" {
		t.Errorf("the page keeps %q where another could find it", kept)
	}

	if err := c.Machine(0).Node().RevokeToken(t.Context(), "operator"); err != nil {
		t.Fatal(err)
	}
	b.await("#login", "asks for a token")
	b.expectUnseen("#status")
	b.submit("#login", map[string]string{"token": " " + strings.TrimSpace(string(adminToken)) + " "})
	b.await(member("n0"), "up")
}
