package outfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestFailedWriteLeavesTheEarlierFileAndNoOther(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("the cluster went away")
	path := filepath.Join(dir, "backup")
	writing := func(content string, result error) error {
		return Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return errors.Join(err, result)
		})
	}
	for _, step := range []struct {
		content string
		result  error
		want    []string
	}{{"part", failure, nil}, {"whole", nil, []string{"whole"}}, {"part", failure, []string{"whole"}}, {"new", nil, []string{"new"}}} {
		if err := writing(step.content, step.result); !errors.Is(err, step.result) {
			t.Fatal(err)
		}
		entries, err := os.ReadDir(dir)
		must(t, err)
		var contents []string
		for _, entry := range entries {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			must(t, err)
			contents = append(contents, string(content))
		}
		if !slices.Equal(contents, step.want) {
			t.Fatalf("the directory holds %q, want %q", contents, step.want)
		}
	}
}
