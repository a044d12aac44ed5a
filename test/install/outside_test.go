package install

import (
	"flag"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var install = flag.Bool("install", false, "fetch the last commit with the go command, as a user would")

// outside returns a shell in an empty directory, where the module's address leads
// to this checkout's repository, and the commit to ask for.
func outside(t *testing.T) (sh shell, commit string) {
	if !*install {
		t.Skip("it needs git and the module proxy; pass -install")
	}
	checkout := shell{t: t, dir: root}
	repository := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(checkout.run("git", "rev-parse", "--show-toplevel"), "/")}
	return shell{t: t, dir: t.TempDir()}.with(
		"GOWORK=off",
		"GONOPROXY="+module,
		"GONOSUMDB="+module+","+checkout.run("go", "env", "GONOSUMDB"),
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url."+repository.String()+".insteadOf",
		"GIT_CONFIG_VALUE_0=https://"+module,
	), checkout.run("git", "rev-parse", "HEAD")
}

func TestOutsideGoInstallGivesAWorkingCommand(t *testing.T) {
	sh, commit := outside(t)
	sh.with("GOBIN="+sh.dir).run("go", "install", module+"/cmd/kvd@"+commit)
	kvd := filepath.Join(sh.dir, "kvd")

	want := sh.run("go", "list", "-m", "-f", "{{.Version}}", module+"@"+commit)
	if got := sh.run(kvd, "version"); !strings.HasPrefix(got, "kvd "+want+" ") {
		t.Errorf("kvd version says %q, want %s", got, want)
	}

	dev := sh.start(kvd, "dev", "--http", "127.0.0.1:0", "--data", t.TempDir())
	urlOf := func(node string) string { return strings.Fields(dev.says(node + ` +http://\S+\s`))[1] }
	sh.run(kvd, "put", "--url", urlOf("n1"), "demo", "greeting", "hello")
	if got := sh.run(kvd, "get", "--url", urlOf("n3"), "demo", "greeting"); got != "hello" {
		t.Errorf("read %q, want hello", got)
	}
}

func TestOutsideAModuleStartsAClusterInItsTest(t *testing.T) {
	sh, commit := outside(t)
	must(t, os.CopyFS(sh.dir, os.DirFS("testdata/shop")))
	sh.run("go", "mod", "init", "example.com/shop")
	sh.run("go", "get", module+"/test/kvdtest@"+commit, module+"/client@"+commit)
	if output := sh.run("go", "test", "-v", "-count=1", "."); !strings.Contains(output, "--- PASS: TestCartOutlivesANode") {
		t.Errorf("the module's test did not run:\n%s", output)
	}
}
