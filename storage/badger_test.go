package storage

import (
	"bytes"
	"encoding/binary"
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
)

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(names) != 1 {
		t.Fatalf("want one %s, have %q, %v", pattern, names, err)
	}
	return names[0]
}

func TestBadgerSyncsEveryCommit(t *testing.T) {
	for _, small := range []bool{false, true} {
		if !badgerOptions(BadgerConfig{Small: small}).SyncWrites {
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
		if size := memtableSize(BadgerConfig{Dir: dir, Small: small}); size != maxMemtableBytes {
			t.Errorf("after a crash with Small=%v the size is %d, which an earlier memtable may exceed", small, size)
		}
	}
	must(t, e.Close())
	var sizes []int64
	for range 20 {
		sizes = append(sizes, memtableSize(BadgerConfig{Dir: dir}))
	}
	if least, most := slices.Min(sizes), slices.Max(sizes); least == most || least < minMemtableBytes || most > maxMemtableBytes {
		t.Errorf("after a close the sizes go from %d to %d", least, most)
	}
}

func TestADirectoryTakesOneEngineAtATime(t *testing.T) {
	dir := t.TempDir()
	first := stillBadger(t, dir)
	_, err := OpenBadger(smallIn(dir))
	wantError(t, err, "in use by another kvd")
	must(t, first.Write(rows("k", 1, []byte("v"))))
	must(t, first.Close())
	if n := count(t, stillBadger(t, dir), "k"); n != 1 {
		t.Fatalf("%d rows after the refusal, want 1", n)
	}
}

func TestADirectoryOfOtherFilesIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "thesis.mem"), nil, 0o600))
	_, err := OpenBadger(smallIn(dir))
	wantError(t, err, "not kvd's")
	onlyFile(t, dir, "*")
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir, key := t.TempDir(), []byte(formatKey)
	e := stillBadger(t, dir)
	must(t, e.Write([]Op{{Key: key, Value: seal(nil, key, binary.AppendUvarint(nil, formatVersion+1))}}))
	_, err := Open(Config{Engine: e})
	wantError(t, err, "run the newer kvd")
	stillBadger(t, dir) // the refusal has unlocked it
}

func TestTheEmptyLogsThatACrashLeavesDoNotFailTheNextStart(t *testing.T) {
	dir := t.TempDir()
	e := stillBadger(t, dir)
	must(t, e.Write(rows("k", 3, noise(largeRecordBytes))))
	must(t, e.Close())
	for _, name := range []string{"00009.mem", "000009.vlog"} {
		must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	if n := count(t, stillBadger(t, dir), "k"); n != 3 {
		t.Fatalf("%d rows, want 3", n)
	}
}

func TestRotInBadgersFilesIsReportedAsCorruption(t *testing.T) {
	for pattern, size := range map[string]int{"*.sst": 100, "*.vlog": 2 * largeRecordBytes} {
		t.Run(pattern, func(t *testing.T) {
			dir, value := t.TempDir(), noise(size)
			db := openOn(t, stillBadger(t, dir))
			must(t, db.Write(t.Context(), setting("k", value)))
			must(t, db.Close())
			name := onlyFile(t, dir, pattern)
			data, err := os.ReadFile(name)
			must(t, err)
			data[bytes.Index(data, value)+size/2]++
			must(t, os.WriteFile(name, data, 0o600))

			db = openOn(t, stillBadger(t, dir))
			if _, err := db.Get([]byte("k")); !errors.Is(err, ErrCorrupt) {
				t.Fatalf("got %v", err)
			}
			must(t, db.Write(t.Context(), setting("k", value)))
			_, err = db.Get([]byte("k"))
			must(t, err)
		})
	}
}

func TestAValueThatBadgerLosesSilentlyIsReportedAsCorruption(t *testing.T) {
	dir := t.TempDir()
	db := openOn(t, stillBadger(t, dir))
	must(t, db.Write(t.Context(), setting("k", noise(largeRecordBytes))))
	must(t, db.Close())
	must(t, os.Truncate(onlyFile(t, dir, "*.vlog"), 100))
	e := stillBadger(t, dir)
	if _, err := openOn(t, e).Get([]byte("k")); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	if _, cached := e.cache.get([]byte("k")); cached {
		t.Error("the failure is cached, and would outlast its cause")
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
	logged := stringsIn(t, filepath.Join(strings.TrimSpace(string(dir)), "*.go"), "Errorf", "Warningf", "Debugf")
	awaited := stringsIn(t, "badger_log.go", "hasAnyPrefix", "HasPrefix")
	if len(awaited) == 0 {
		t.Fatal("found no message in badger_log.go")
	}
	for _, prefix := range awaited {
		if !slices.ContainsFunc(logged, func(format string) bool { return strings.HasPrefix(format, prefix) }) {
			t.Errorf("Badger has no message that starts with %q", prefix)
		}
	}
}
