package cli

import (
	"path/filepath"
	"strings"
	"testing"
)

// backedUp returns a node and its backup, since which users/ada has changed and users/bob is gone.
func backedUp(t *testing.T) (s server, file string) {
	s, file = serveNew(t, "a"), filepath.Join(t.TempDir(), "backup")
	s.kvd("props", "--type", "t", "--set", "r=1").exits(exitDone)
	s.kvd("props", "users", "--set", "r=1").exits(exitDone)
	for _, line := range []string{"users ada then", "users bob then", "users a,b then", "--type t carts ada then"} {
		s.kvd(strings.Fields("put " + line)...).prints("")
	}
	s.kvd("backup", file).exits(exitDone)
	s.kvd("put", "users", "ada", "now").prints("")
	s.kvd("delete", "users", "bob").prints("")
	return s, file
}

func TestRestoringAPart(t *testing.T) {
	t.Parallel()
	s, file := backedUp(t)
	s.kvd("restore", file, "--dry-run").prints("The restore would overwrite 1 key, create 1, and leave 2 unchanged.\nThis was a dry run: nothing has changed.\n")
	s.pipe(readText(t, file), "restore", "-", "--bucket", "users", "--into", "old", "--dry-run", "--json").prints(
		`{"keys":3,"create":3,"overwrite":0,"unchanged":0,"expired":0,"props":[{"bucket":"old","set":{"r":1}}]}` + "\n")
	s.kvd("restore", file, "--bucket", "users", "--into", "old", "--dry-run").exits(exitDone, `It would set {"r":1} on "old".`)
	s.kvd("keys", "old").prints("")

	s.pipe(readText(t, file), "restore", "-", "--bucket", "users", "--into", "old").exits(exitDone, "Restored 3 keys: 3 written")
	s.kvd("get", "old", "ada").prints("then")
	s.kvd("restore", file, "--type", "default", "--bucket", "users", "--key", "bob", "--key", "a,b", "--json").prints(`{"keys":2,"written":1,"unchanged":1,"failed":0}` + "\n")
	s.kvd("get", "users", "bob").prints("then")
	s.kvd("get", "users", "ada").prints("now")

	s.kvd("restore", file, "--bucket", "carts").exits(exitFailed, `--type "t"`, "nothing was written")
	s.kvd("restore", file, "--type", "t", "--bucket", "carts", "--into", "old").exits(exitDone, "1 written")
	s.kvd("get", "--type", "t", "old", "ada").prints("then")

	nowhere := hangUp(t)
	s.kvd("restore", file, "--check", "--bucket", "users", "--url", nowhere).exits(exitDone, "part holds 3 keys")
	s.kvd("restore", file, "--check", "--bucket", "users", "--key", "eve", "--url", nowhere).exits(exitFailed, `no key "users"/"eve"`)
}

func TestWrongUsageOfRestore(t *testing.T) {
	environ := []string{"KVD_URL=" + hangUp(t)}
	for flags, cause := range map[string]string{
		"--bucket=":                      "--bucket is empty",
		"--type=":                        "--type is empty",
		"--bucket b --key=":              "--key is empty",
		"--bucket b --into=":             "--into is empty",
		"--key k":                        "exactly one --bucket",
		"--type t --into c":              "exactly one --bucket",
		"--bucket a --bucket b --into c": "exactly one --bucket",
		"--check --dry-run":              "only the file",
		"--bucket b --into " + strings.Repeat("c", 256): "may have 255",
	} {
		start(t, environ, strings.Fields("restore file "+flags)...).exits(exitUsage, cause)
	}
}
