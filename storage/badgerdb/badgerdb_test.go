package badgerdb

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kvd/kvd/storage/internal/kv"
)

func TestBadgerSyncsEveryCommit(t *testing.T) {
	for _, small := range []bool{false, true} {
		if !badgerOptions(Config{Small: small}).SyncWrites {
			t.Errorf("SyncWrites is off with Small=%v", small)
		}
	}
}

func TestMemtablesDifferInSizeUnlessOneMustBeReplayed(t *testing.T) {
	dir := t.TempDir()
	e := stillBadger(t, dir)
	must(t, e.Write(rows("k", 3, noise(10))))
	// While the engine is open, its files are those that a crash would leave.
	for _, small := range []bool{false, true} {
		if size := memtableSize(Config{Dir: dir, Small: small}); size != maxMemtableBytes {
			t.Errorf("after a crash with Small=%v the size is %d, which an earlier memtable may exceed", small, size)
		}
	}
	must(t, e.Close())
	var sizes []int64
	for range 20 {
		sizes = append(sizes, memtableSize(Config{Dir: dir}))
	}
	if least, most := slices.Min(sizes), slices.Max(sizes); least == most || least < minMemtableBytes || most > maxMemtableBytes {
		t.Errorf("after a close the sizes go from %d to %d", least, most)
	}
}

func TestTheEmptyLogsThatACrashLeavesDoNotFailTheNextStart(t *testing.T) {
	dir := t.TempDir()
	e := stillBadger(t, dir)
	must(t, e.Write(rows("k", 3, noise(kv.LargeRecordBytes))))
	must(t, e.Close())
	for _, name := range []string{"00009.mem", "000009.vlog"} {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if n := count(t, stillBadger(t, dir), "k"); n != 3 {
		t.Fatalf("%d rows, want 3", n)
	}
}

func TestAFailureThatBadgerOnlyLogsFailsTheEngine(t *testing.T) {
	e := stillBadger(t, t.TempDir())
	e.db.Opts().Logger.Errorf("Error while curlf sync: %v\n", errors.New("input/output error"))
	wantError(t, e.Write(rows("k", 1, []byte("v"))), "input/output error")
	_, err := e.Free()
	wantError(t, err, "input/output error")
}

func TestAProbeFindsADirectoryThatHasGone(t *testing.T) {
	e := stillBadger(t, t.TempDir())
	must(t, e.Probe())
	e.dir = filepath.Join(e.dir, "gone")
	wantError(t, e.Probe(), "not writable")
}

// stringsIn returns the string literals in the arguments of the calls to the named functions.
func stringsIn(t *testing.T, pattern string, functions ...string) (found []string) {
	t.Helper()
	names, err := filepath.Glob(pattern)
	must(t, err)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		must(t, err)
		for node := range ast.Preorder(file) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			callee := call.Fun
			if selector, ok := callee.(*ast.SelectorExpr); ok {
				callee = selector.Sel
			}
			if id, ok := callee.(*ast.Ident); !ok || !slices.Contains(functions, id.Name) {
				continue
			}
			for _, arg := range call.Args {
				if sum, ok := arg.(*ast.BinaryExpr); ok {
					arg = sum.X
				}
				if literal, ok := arg.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					text, _ := strconv.Unquote(literal.Value)
					found = append(found, text)
				}
			}
		}
	}
	return found
}

// An upgrade that rewords one of these would silently switch a safeguard off.
func TestBadgerStillLogsTheMessagesThatTheEngineListensFor(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "github.com/dgraph-io/badger/v4").Output()
	must(t, err)
	logged := stringsIn(t, filepath.Join(strings.TrimSpace(string(dir)), "*.go"), "Errorf", "Warningf", "Infof", "Debugf")
	awaited := stringsIn(t, "log.go", "hasAnyPrefix", "HasPrefix")
	if len(awaited) == 0 {
		t.Fatal("found no message in log.go")
	}
	for _, prefix := range awaited {
		if !slices.ContainsFunc(logged, func(format string) bool { return strings.HasPrefix(format, prefix) }) {
			t.Errorf("Badger has no message that starts with %q", prefix)
		}
	}
}

func TestTheCacheKeepsWhatIsUsedWithinItsBound(t *testing.T) {
	c, hot := cache{limit: 64 << 10}, []byte("hot")
	c.set(kv.Op{Key: hot, Value: hot})
	for _, op := range rows("k", 1000, noise(1024)) {
		c.set(op)
		if _, found := c.get(hot); !found || len(c.young)+len(c.old) > 2*64 {
			t.Fatalf("it holds %d rows; the hot one: %v", len(c.young)+len(c.old), found)
		}
	}
	c.set(kv.Op{Key: hot, Value: noise(maxCachedBytes + 1)})
	if op, found := c.get(hot); found {
		t.Fatalf("it still has %.9q", op.Value)
	}
}
