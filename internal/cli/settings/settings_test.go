package settings

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// read returns the flags that are set, as "name=value ...".
func read(t *testing.T, args, environ []string, file string) (string, error) {
	t.Helper()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("data", "", "")
	flags.StringSlice("join", nil, "")
	flags.Int("replicas", 3, "")
	flags.Duration("retry-window", 0, "")
	flags.Var(new(Size), "size", "")
	flags.String(FileFlag, "", "")
	Declare(flags)
	flags.Bool("force", false, "")

	path := filepath.Join(t.TempDir(), "kvd.toml")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := flags.Parse(append(args, "--config", path)); err != nil {
		t.Fatal(err)
	}
	err := Fill(flags, environ)
	var set []string
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Changed && f.Name != FileFlag {
			set = append(set, fmt.Sprintf("%s=%s", f.Name, f.Value))
		}
	})
	return strings.Join(set, " "), err
}

func TestAFlagBeatsTheEnvironmentWhichBeatsTheFile(t *testing.T) {
	got, err := read(t, []string{"--replicas=3"},
		[]string{"KVD_REPLICAS=4", "KVD_JOIN=e:1,e:2", "KVD_DATA=", "KVD_FORCE=true"},
		"replicas = 5\njoin = ['f:1']\ndata = 'file'\n")
	if want := "data=file join=[e:1,e:2] replicas=3"; got != want || err != nil {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const file = "# Zoë's\ndata = \"données\"\njoin = [\n  'a:1',\n  'b:1',\n]\nretry-window = '90s'\nsize = 2_048\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	if err != nil {
		t.Fatal(err)
	}
	for form, saved := range map[string]string{
		"plain": file, "byte order mark": "\ufeff" + file, "CRLF": strings.ReplaceAll(file, "\n", "\r\n"), "UTF-16": utf16,
	} {
		if got, err := read(t, nil, nil, saved); got != "data=données join=[a:1,b:1] retry-window=1m30s size=2KiB" || err != nil {
			t.Errorf("%s: %s (%v)", form, got, err)
		}
	}
}

func TestAValueThatMeansOneThingIsTaken(t *testing.T) {
	for file, want := range map[string]string{
		`data = 'C:\temp\new'`: `data=C:\temp\new`,
		"data = 7":             "data=7",
		"size = 2097152.0":     "size=2MiB",
		"size = '1.5 KiB'":     "size=1.5KiB",
	} {
		if got, err := read(t, nil, nil, file); got != want || err != nil {
			t.Errorf("%s: %s (%v), want %s", file, got, err, want)
		}
	}
}

func TestAMistakeInTheFileIsNamed(t *testing.T) {
	for file, want := range map[string]string{
		"replcias = 2":                 `"replcias" is not a setting; did you mean "replicas"?`,
		"Retry_Window = '1h'":          `did you mean "retry-window"?`,
		"data-dir = 'x'":               `did you mean "data"?`,
		"force = true":                 "the settings are data, join,",
		"config = 'other'":             `"config" is not a setting`,
		"[server]\ndata = 'x'":         `"server" is a table`,
		"data = ['x', 'y']":            "data takes one value",
		"replicas = 2.5":               `replicas: "2.5" is not a whole number`,
		"retry-window = 60":            `retry-window: "60" is not a duration`,
		"size = '1,5GB'":               "write a size such as",
		`data = "C:\temp\new"`:         "single quotes",
		`join = ["a:1", "b\n"]`:        "single quotes",
		"data = '~/kvd'":               "write the whole path",
		"data = 1.10":                  "data takes text; put the value in quotes",
		"data = 2030-01-02":            "data takes text",
		"data = false":                 "data takes text",
		"join = ['a:1', {host = 'b'}]": "join takes text",
		"size = 1.048":                 "write a size such as",
		"size = '4.096 B'":             "write a size such as",
		"size = -1":                    "write a size such as",
		"size = '9EiB'":                "write a size such as",
		"\nsize = 16MiB":               "line 2 ",
		"data = 'x'\ndata = 'y'":       "line 2 ",
		"\n\ndata = 'donn\xe9es'":      "line 3 is not TOML in UTF-8",
		strings.Repeat("#", 2<<20):     "over 1MiB",
	} {
		if _, err := read(t, nil, nil, file); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "kvd.toml") {
			t.Errorf("%.40q: %v, want %q", file, err, want)
		}
	}
}

func TestAMistakeInTheEnvironmentIsNamed(t *testing.T) {
	if _, err := read(t, nil, []string{"KVD_REPLICAS=many"}, ""); err == nil || err.Error() != `KVD_REPLICAS: "many" is not a whole number` {
		t.Errorf("a bad value gave %v", err)
	}
	names := []string{"peer", "http", "join", "replicas"}
	for _, misspelling := range []string{"KVD_REPLICA=2", "KVD_REPLCIAS=2", "KVD_replicas=2"} {
		if _, err := Unknown([]string{misspelling}, names); err == nil || !strings.Contains(err.Error(), "did you mean KVD_REPLICAS?") {
			t.Errorf("%s gave %v", misspelling, err)
		}
	}
	got, err := Unknown([]string{"HOME=/", "KVD_PEER=a:1", "KVD_PORT=1", "KVD_PEER_PORT=1"}, names)
	if !slices.Equal(got, []string{"KVD_PORT", "KVD_PEER_PORT"}) || err != nil {
		t.Errorf("the unknown variables are %v (%v)", got, err)
	}
}
