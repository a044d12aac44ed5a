package mirror

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/httpapi/api"
)

// version1 is a file that every later kvd must read.
const version1 = `{
  "kvd_mirror": 1,
  "source": {"type": "t", "bucket": {"base64": "/w=="}, "cursor": "A"},
  "target": {"bucket": "b", "cursor": "B"},
  "phase": "following", "as_of": "2030-01-02T15:04:05Z", "refused": ["k"]
}
`

func openText(t *testing.T, text string) (*File, *State, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, state, err := OpenFile(path)
	if err == nil {
		t.Cleanup(func() { _ = file.Close() })
	}
	return file, state, err
}

func TestAStateIsReadHoweverItWasSaved(t *testing.T) {
	want := &State{
		Source: Place{Type: "t", Bucket: "\xff", Cursor: "A"}, Target: Place{Bucket: "b", Cursor: "B"},
		Phase: Following, AsOf: time.Date(2030, 1, 2, 15, 4, 5, 0, time.UTC), Refused: []api.Bytes{"k"},
	}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(version1, ""), "\x00") + "\x00"
	for _, text := range []string{version1, "\ufeff" + strings.ReplaceAll(version1, "\n", "\r\n"), utf16} {
		file, got, err := openText(t, text)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gives %+v, %v", text, got, err)
		}
		if err := file.Save(*got); err != nil {
			t.Fatal(err)
		}
		if again, err := file.read(); err != nil || !reflect.DeepEqual(again, want) {
			t.Fatalf("it was saved as %+v, %v", again, err)
		}
	}
}

func TestADamagedStateIsRefused(t *testing.T) {
	edited := func(old, with string) string { return strings.Replace(version1, old, with, 1) }
	for text, cause := range map[string]string{
		version1[:100]:                      "is damaged",
		"\x00\x00\x00":                      "is damaged",
		"{}":                                `lacks "kvd_mirror"`,
		edited(`: 1,`, `: 2, "new": true,`): "from a later kvd",
		edited(`"B"`, `""`):                 "lacks a cursor",
		edited(`"A"`, `"now"`):              "lacks a cursor",
		edited(`following`, `done`):         `its phase is "done"`,
		edited(`["k"]`, `[""]`):             "has no name",
	} {
		if _, state, err := openText(t, text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %+v and %v, want %q", text, state, err, cause)
		}
	}
}
