package mutants

import (
	"encoding/json"
	"errors"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// root is the module's directory, seen from this package's.
const root = "../.."

// An edit replaces text that occurs exactly once in a file of the module.
type edit struct{ file, old, with string }

// apply returns the content of each file that the edits change, by its absolute path.
func apply(t *testing.T, edits []edit) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join(root, e.file))
		check(t, err)
		if _, loaded := files[path]; !loaded {
			files[path] = read(t, path)
		}
		if n := strings.Count(files[path], e.old); n != 1 {
			t.Fatalf("%s has %q %d times, want once; fit the mutant to the code", e.file, e.old, n)
		}
		files[path] = strings.Replace(files[path], e.old, e.with, 1)
		_, err = parser.ParseFile(token.NewFileSet(), e.file, files[path], parser.SkipObjectResolution)
		check(t, err)
	}
	return files
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return strings.ReplaceAll(string(content), "\r\n", "\n")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A binary is the compiled tests of one package.
type binary struct{ path, dir string }

// build compiles a package's tests with the edits in place. A mutant that does not compile fails t.
func build(t *testing.T, pkg string, edits []edit) binary {
	t.Helper()
	scratch := t.TempDir()
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, content := range apply(t, edits) {
		overlay.Replace[path] = filepath.Join(scratch, strconv.Itoa(len(overlay.Replace))+".go")
		check(t, os.WriteFile(overlay.Replace[path], []byte(content), 0o600))
	}
	encoded, err := json.Marshal(overlay)
	check(t, err)
	overlayFile := filepath.Join(scratch, "overlay.json")
	check(t, os.WriteFile(overlayFile, encoded, 0o600))

	b := binary{filepath.Join(scratch, "test.exe"), filepath.Join(root, pkg)}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlayFile, "-o", b.path, ".")
	cmd.Dir = b.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("cannot compile %s: %v\n%s", pkg, err, output)
	}
	return b
}

// run returns the tests' output, and whether they passed.
func (b binary) run(t *testing.T, args ...string) (string, bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), b.path, args...)
	cmd.Dir = b.dir
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	return string(output), err == nil
}
