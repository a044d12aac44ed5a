package mutants

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// intact is the choice of no mutant.
const intact = "intact"

// A binary is the compiled tests of one package, with every mutant in it.
type binary struct{ path, dir string }

func build(t *testing.T, pkg, overlay string) binary {
	t.Helper()
	b := binary{filepath.Join(t.TempDir(), "test.exe"), filepath.Join(root, pkg)}
	cmd := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", overlay, "-o", b.path, ".")
	cmd.Dir = b.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("cannot compile %s: %v\n%s", pkg, err, output)
	}
	return b
}

// run returns the tests' output on one mutant, and whether they passed.
func (b binary) run(t *testing.T, mutant string, args ...string) (string, bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), b.path, args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), chooser+"="+mutant)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	return string(output), err == nil
}
