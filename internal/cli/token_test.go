package cli

import (
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func TestRotatingAToken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, nil, "init", dir, "localhost").exits(exitDone)
	credentials, admin := filepath.Join(dir, "node"), readText(t, filepath.Join(dir, "admin.token"))
	a := serveNew(t, "a", "--credentials", credentials)
	holding := func(token string) []string {
		return []string{"KVD_URL=" + a.url, "KVD_CA=" + filepath.Join(dir, "ca.crt"), "KVD_TOKEN=" + token}
	}
	as := func(token string, args ...string) *command { return start(t, holding(token), args...) }

	first := as(admin, "token", "create", "shop", "--write", "carts").exits(exitDone).stdout.String()
	second := as(admin, "token", "rotate", "shop", "--grace", "1h").exits(exitDone, "old secret works until 20").stdout.String()
	as(first, "put", "carts", "k", "v").prints("")
	as(second, "get", "carts", "k").prints("v")
	as(admin, "token", "list").exits(exitDone, "An old secret of shop works until 20").prints("NAME  RIGHT  SCOPE\nshop  write  carts\n")

	third := as(admin, "token", "rotate", "shop").exits(exitDone, "no longer works").stdout.String()
	as(first, "get", "carts", "k").exits(exitFailed, "revoked")
	as(second, "get", "carts", "k").exits(exitFailed, "revoked")
	as(third, "token", "rotate", "shop").exits(exitFailed, "lacks the right")
	as(admin, "token", "rotate", "nobody").exits(exitFailed, "no token has that name")
	as(admin, "token", "rotate", strings.TrimSpace(third)).exits(exitUsage, "give its name")
	for _, grace := range []string{"-1s", "500ms", "721h"} {
		as(admin, "token", "rotate", "shop", "--grace="+grace).exits(exitUsage, "--grace must be")
	}
	as(third, "get", "carts", "k").prints("v")

	var said strings.Builder
	if status := run(t.Context(), []string{"token", "rotate", "shop"}, holding(admin), io.MultiReader(), fullDisk{}, &said); status != exitFailed || !strings.Contains(said.String(), "rotate it again") {
		t.Errorf("with a full disk: exit status %d: %s", status, &said)
	}

	b := serveNew(t, "b", "--credentials", credentials, "--join", a.peer)
	c := serveNew(t, "c", "--credentials", credentials, "--join", a.peer)
	for _, joiner := range []server{b, c} {
		as(admin, "join", a.peer, "--url", joiner.url).exits(exitDone)
	}
	c.stop()
	fourth := as(admin, "token", "rotate", "shop").exits(exitFailed, "keep the new secret", "c did not confirm").stdout.String()
	as(fourth, "put", "carts", "k", "w", "--retry-for", "1m").prints("")
}
