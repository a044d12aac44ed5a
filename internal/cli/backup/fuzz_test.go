package backup

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/transform"

	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/cli/exact"
)

// asWritten returns a file in UTF-8, with plain line ends and no blank lines.
func asWritten(t *testing.T, file []byte) (plain []byte) {
	file, _, err := transform.Bytes(strict.Text(), file)
	must(t, err)
	for line := range bytes.Lines(bytes.ReplaceAll(file, []byte("\r\n"), []byte("\n"))) {
		if len(bytes.TrimSpace(line)) > 0 {
			plain = append(plain, line...)
		}
	}
	return plain
}

// FuzzBackupReader checks that no input panics, and that none is accepted without
// its true checksum. Each is also tried with that added, so that the fuzzer gets past it.
func FuzzBackupReader(f *testing.F) {
	whole := sample(f, objectOf("a", rich(), text("x")), objectOf("b", text("y")))
	f.Add(whole, int64(2))
	f.Add(bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n\n")), int64(2))
	f.Add(whole[:bytes.LastIndex(whole, []byte(trailerOpening))], int64(2))
	f.Fuzz(func(t *testing.T, file []byte, claimed int64) {
		seal := func(body []byte, keys int64) string {
			return fmt.Sprintf(`%s{"end":{"keys":%d,"sha256":"%x"}}`+"\n", body, keys, sha256.Sum256(body))
		}
		if keys, err := verify(t, file); err == nil {
			if plain := asWritten(t, file); string(plain) != seal(plain[:bytes.LastIndex(plain, []byte(trailerOpening))], keys) {
				t.Fatal("accepted with a false last line")
			}
		}
		if keys, err := verify(t, []byte(seal(file, claimed))); err == nil && keys != claimed {
			t.Fatalf("accepted with %d of %d keys", keys, claimed)
		}
	})
}

// FuzzImportLines checks that a refusal names a line, and that whatever is taken
// comes back the same from an export.
func FuzzImportLines(f *testing.F) {
	var line bytes.Buffer
	must(f, writeLine(&line, RecordOf(objectOf("k", rich(), text("x")))))
	f.Add(line.Bytes())
	f.Add([]byte("\ufeff\r\n" + `{"key":"k","value":"\ud83d\ude00","indexes":{"N_int":[7,"+1"],"t_bin":"x"}}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		objects, err := parseAll(file)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("no line is named in %q", err)
			}
			return
		}
		for _, o := range objects {
			var exported bytes.Buffer
			must(t, writeLine(&exported, RecordOf(o)))
			again, err := parseAll(exported.Bytes())
			if err != nil || len(again) != 1 || again[0].Key != o.Key || !exact.Same(again[0].Values, o.Values) {
				t.Fatalf("%+v is exported as %s, which gives %+v, %v", o, &exported, again, err)
			}
		}
	})
}
