package sim

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

var failureDir = flag.String("failures", filepath.Join(os.TempDir(), "kvd-sim"), "the `directory` that gets a file with the whole output of each failed seed")

// A recorder is a test that also keeps what is logged through it.
type recorder struct {
	*testing.T
	output journal
}

func (r *recorder) Logf(format string, args ...any) {
	r.Helper()
	r.output.append(fmt.Sprintf(format+"\n", args...))
	r.T.Logf(format, args...)
}

func (r *recorder) Errorf(format string, args ...any) {
	r.Helper()
	r.Logf(format, args...)
	r.Fail()
}

// save writes the output to a new file, since a failure may never come again.
func (r *recorder) save(seed uint64) (string, error) {
	if err := os.MkdirAll(*failureDir, 0o755); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(*failureDir, fmt.Sprintf("seed-%d-*.txt", seed))
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(r.output.String())
	return file.Name(), errors.Join(err, file.Close())
}
