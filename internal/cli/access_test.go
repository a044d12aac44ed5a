package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/internal/service/auth"
)

func TestCommandsOnASecuredNode(t *testing.T) {
	t.Parallel()
	dir, stranger := filepath.Join(t.TempDir(), "our creds"), t.TempDir()
	ca, adminFile := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "admin.token")
	start(t, nil, "init", stranger, "::1").exits(exitDone, "--http '[::1]:8098'")
	created := start(t, nil, "init", dir, "a.test", "b.test").exits(exitDone, "--peer b.test:8099 --join a.test:8099,b.test:8099", "KVD_CA='"+ca+"'")
	admin := strings.TrimSpace(readText(t, adminFile))
	start(t, nil, "init", dir, "a.test").exits(exitFailed, "name another directory")
	start(t, nil, "init", "--renew", dir, "c.test").exits(exitDone, "https.crt")
	node := serveNew(t, "a", "--credentials", filepath.Join(dir, "node"), "--pb", "127.0.0.1:0")

	// No output but that of token create may show a secret.
	outputs := []*command{created, node.command}
	defer func() {
		for _, c := range outputs {
			if output := c.stdout.String() + c.stderr.String(); secretPattern.MatchString(output) {
				t.Errorf("kvd %q shows a token:\n%s", c.args, output)
			}
		}
	}()
	with := func(environ []string, args ...string) *command {
		c := start(t, environ, args...)
		outputs = append(outputs, c)
		return c
	}
	trusting := []string{"KVD_URL=" + strings.TrimPrefix(node.url, "https://"), "KVD_CA=" + ca}
	holding := func(token string) []string { return slices.Concat(trusting, []string{"KVD_TOKEN=" + token}) }
	as := func(token string, args ...string) *command { return with(holding(token), args...) }
	create := func(args ...string) string {
		return start(t, holding(admin), append([]string{"token", "create"}, args...)...).exits(exitDone).stdout.String()
	}

	shop, reader := create("shop", "--write", "carts", "--read", "t/*"), create("reader", "--read", "*")
	create("scraper")
	if !secretPattern.MatchString(shop) {
		t.Fatal("secretPattern does not match a real secret")
	}
	as(admin, "token", "list").prints("NAME     RIGHT  SCOPE\nreader   read   *\nscraper  -      -\nshop     write  carts\nshop     read   t/*\n")
	as(admin, "token", "list", "--json").exits(exitDone, `"bucket": "carts"`)
	as(admin, "token", "create", "shop").exits(exitFailed, "already")
	as(admin, "put", "payroll", "k", "v").prints("")
	as(shop, "put", "carts", "k", "v").prints("")
	as(shop, "__complete", "get", "").prints("carts\n:4\n")
	as(shop, "export", "carts").exits(exitDone, "Exported 1 key")
	as(shop, "get", "payroll", "k").exits(exitFailed, "lacks the right", "kvd token list")
	as(shop, "token", "list").exits(exitFailed, "lacks the right", "kvd token list")
	as(shop, "--help").exits(exitDone)

	// What a token cannot list must not pass for all there is.
	as(shop, "backup", "-").exits(exitFailed, "--read '*'")
	with(trusting, "backup", "-", "--url", strings.Replace(node.url, "//", "//:"+strings.TrimSpace(shop)+"@", 1)).exits(exitFailed, "--read '*'")
	as(reader, "backup", "-").exits(exitDone, "Backed up 2 keys")

	as(shop, "status", "--token-file", writeText(t, "\ufeff"+admin+"\r\n")).exits(exitDone, "settled")
	as(admin, "token", "revoke", strings.TrimSpace(shop)).exits(exitUsage, "give its name")
	as(admin, "token", "revoke", "shop").exits(exitDone)
	as(admin, "token", "revoke", "shop").exits(exitFailed, "no token has that name")

	plain, otherName := serveNew(t, "plain"), strings.Replace(node.url, "127.0.0.1", "localhost", 1)
	for _, args := range [][]string{{"status"}, {"get", "carts", "k", "--retry-for", "1ns"}} {
		as(shop, args...).exits(exitFailed, "revoked")
		with(trusting, args...).exits(exitFailed, "no token was given")
		with([]string{"KVD_URL=" + otherName}, args...).exits(exitFailed, "with --ca or KVD_CA")
		with([]string{"KVD_URL=" + strings.Replace(node.url, "https", "http", 1)}, args...).exits(exitFailed, "must begin with https://")
		as(admin, append(args, "--ca", filepath.Join(stranger, "ca.crt"))...).exits(exitFailed, "not this cluster's")
		as(admin, append(args, "--url", strings.TrimPrefix(plain.url, "http://"))...).exits(exitFailed, "that node has no credentials")
		as(admin, append(args, "--url", plain.url)...).exits(exitUsage, "write https://")
		as(admin, append(args, "--ca", adminFile)...).exits(exitUsage, "no certificate")
		as(admin, append(args, "--token-file", admin)...).exits(exitUsage, "(a token)")
		as(admin, append(args, "--token-file", filepath.Join(dir, "ca.key"))...).exits(exitUsage, "does not hold a token")
		as(admin, append(args, "--token-file", writeText(t, "\n"))...).exits(exitUsage, "is empty")
		with(append(holding(admin), "KVD_TOKEN_FILE="+adminFile), args...).exits(exitUsage, "unset one")
	}

	importAs := func(password string, args ...string) *command {
		url := "pb://anyone:" + strings.TrimSpace(password) + "@" + node.says(` pb=(\S+)`)[0]
		return as(admin, append([]string{"import", "--from-riak", url, "carts"}, args...)...)
	}
	importAs(reader, "--riak-ca", ca).exits(exitDone, "1 unchanged")
	importAs(reader).exits(exitFailed, "certificate")
	importAs("wrong", "--riak-ca", ca).exits(exitFailed, "Authentication failed")

	var asked atomic.Bool
	riak := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Store(true); r.Header["Authorization"] != nil {
			t.Error("Riak was sent the cluster's token")
		}
		_, _ = io.WriteString(w, `{"buckets":[]}`)
	}))
	defer riak.Close()
	if as(admin, "import", "--from-riak", riak.URL).exits(exitDone); !asked.Load() {
		t.Error("Riak was not asked")
	}
}

func TestScopes(t *testing.T) {
	for written, want := range map[string]auth.Grant{
		"*":             {},
		"b":             {Type: "default", Bucket: "b"},
		"t/b c+":        {Type: "t", Bucket: "b c+"},
		"t/*":           {Type: "t"},
		"default/*":     {Type: "default"},
		"%2A":           {Type: "default", Bucket: "*"},
		"a%2Fb/100%25.": {Type: "a/b", Bucket: "100%."},
	} {
		if got, err := parseScope(written); err != nil || got != want || formatScope(want) != written {
			t.Errorf("%q is read as %+v (%v), and %+v written as %q", written, got, err, want, formatScope(want))
		}
	}
	for _, written := range []string{"", "/", "t/", "/b", "/*", "*/*", "*/b", "logs*", "a/b/c", "100%"} {
		if got, err := parseScope(written); err == nil {
			t.Errorf("%q is read as %+v", written, got)
		}
	}
}
