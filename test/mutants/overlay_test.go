package mutants

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const (
	// root is the module's directory, seen from this package's.
	root = "../.."
	// chooser is the environment variable that names the mutant which a binary runs.
	chooser = "KVD_MUTANT"
)

// An edit replaces text that occurs exactly once in a file of the module, within a function's body.
type edit struct{ file, old, with string }

// A source is a Go file, and where the bodies of its functions lie.
type source struct {
	text, pkg string
	bodies    []body
}

type body struct {
	// start and end are the offsets just after the braces.
	start, end int
	// results is the function's list of results, as it is written.
	results string
}

func parse(t *testing.T, name, text string) source {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	check(t, err)
	offset := func(p token.Pos) int { return files.Position(p).Offset }
	s := source{text: text, pkg: file.Name.Name}
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok {
			results := strings.TrimSpace(text[offset(f.Type.Params.End()):offset(f.Body.Lbrace)])
			s.bodies = append(s.bodies, body{offset(f.Body.Lbrace) + 1, offset(f.Body.End()), results})
		}
	}
	return s
}

// A detour is a statement for the start of a function's body. If its mutant is the chosen one, it runs the edited body instead.
type detour struct {
	file      string
	at        int
	statement string
}

// detours returns one for each function that the mutant changes.
func (m mutant) detours(t *testing.T) (detours []detour) {
	t.Helper()
	edited := map[string]string{}
	for _, e := range m.edits {
		if _, loaded := edited[e.file]; !loaded {
			edited[e.file] = read(t, filepath.Join(root, e.file))
		}
		if n := strings.Count(edited[e.file], e.old); n != 1 {
			t.Fatalf("%s: %s has %q %d times, want once; fit the mutant to the code", m.name, e.file, e.old, n)
		}
		edited[e.file] = strings.Replace(edited[e.file], e.old, e.with, 1)
	}
	for file, text := range edited {
		before, after := parse(t, file, read(t, filepath.Join(root, file))), parse(t, file, text)
		if before.outline() != after.outline() {
			t.Fatalf("%s changes %s outside the body of a function", m.name, file)
		}
		for i, b := range before.bodies {
			mutated := after.text[after.bodies[i].start:after.bodies[i].end]
			if mutated == before.text[b.start:b.end] {
				continue
			}
			call := fmt.Sprintf("return func() %s {%s()", b.results, mutated)
			if b.results == "" {
				call = fmt.Sprintf("func() {%s(); return", mutated)
			}
			detours = append(detours, detour{file, b.start, fmt.Sprintf("if chosenMutant == %q { %s };", m.name, call)})
		}
	}
	return detours
}

// outline returns the file without the bodies of its functions.
func (s source) outline() string {
	var outline strings.Builder
	from := 0
	for _, b := range s.bodies {
		outline.WriteString(s.text[from:b.start])
		from = b.end
	}
	return outline.String() + s.text[from:]
}

// writeOverlay returns the path of a file for go's -overlay, which compiles every mutant in.
func writeOverlay(t *testing.T) string {
	t.Helper()
	detours := map[string]map[int]string{}
	for _, m := range mutants {
		for _, d := range m.detours(t) {
			if detours[d.file] == nil {
				detours[d.file] = map[int]string{}
			}
			detours[d.file][d.at] += d.statement
		}
	}
	scratch, overlay := t.TempDir(), struct{ Replace map[string]string }{map[string]string{}}
	replace := func(file, text string) {
		path, err := filepath.Abs(filepath.Join(root, file))
		check(t, err)
		if overlay.Replace[path] == "" {
			overlay.Replace[path] = filepath.Join(scratch, strconv.Itoa(len(overlay.Replace))+".go")
		}
		check(t, os.WriteFile(overlay.Replace[path], []byte(text), 0o600))
	}
	for file, statements := range detours {
		s := parse(t, file, read(t, filepath.Join(root, file)))
		var text strings.Builder
		from := 0
		for _, b := range s.bodies {
			text.WriteString(s.text[from:b.start] + statements[b.start])
			from = b.start
		}
		replace(file, text.String()+s.text[from:])
		replace(filepath.Join(filepath.Dir(file), "chosen_mutant.go"), fmt.Sprintf("package %s; import \"os\"; var chosenMutant = os.Getenv(%q)", s.pkg, chooser))
	}
	encoded, err := json.Marshal(overlay)
	check(t, err)
	path := filepath.Join(scratch, "overlay.json")
	check(t, os.WriteFile(path, encoded, 0o600))
	return path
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
