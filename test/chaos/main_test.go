//go:build unix

package chaos

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	full      = flag.Bool("full", false, "run the tests one at a time, with their true sizes and time bounds")
	profile   = flag.String("profile", "", "run only this profile: riak1754, riak1754-kills, riak1754-sets, conditions, counters, copies, feed or links")
	duration  = flag.Duration("duration", 15*time.Minute, "how long the -profile runs")
	reportDir = flag.String("report", "", "the `directory` for the profiles' HTML reports (default: a new temporary one, for long or failed runs)")
	seed      = flag.Uint64("seed", 0, "fixes a profile's choices, though not their timing (default: random for a long run)")
)

const (
	// patience bounds every wait. Only something that is stuck takes so long.
	patience  = 3 * time.Minute
	pollEvery = 25 * time.Millisecond
)

// Set by TestMain.
var (
	scratch, binary string
	// group is the process group of every child.
	group int
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the tests mostly wait
	flag.Parse()
	if *profile != "" {
		_ = flag.Set("test.run", "^TestProfile$")
	}
	if err := prepareAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, "cannot run the chaos tests:", err)
		os.Exit(1)
	}
}

func prepareAndRun(m *testing.M) (err error) {
	if scratch, err = os.MkdirTemp("", "kvd-chaos-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	// Some nodes run as another user.
	if err := os.Chmod(scratch, 0o755); err != nil {
		return err
	}
	binary = filepath.Join(scratch, "kvd")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "github.com/kvd/kvd/cmd/kvd").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	if err := os.Chmod(binary, 0o755); err != nil {
		return err
	}

	// The reaper leads the children's group, and kills it when its input closes.
	// That happens however this process ends, kill -9 included.
	reaper := exec.Command("sh", "-c", `trap '' HUP; read _; kill -s KILL 0`)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := reaper.StdinPipe()
	if err != nil {
		return err
	}
	if err := reaper.Start(); err != nil {
		return err
	}
	group = reaper.Process.Pid
	m.Run()
	err = lifeline.Close()
	_ = reaper.Wait() // it kills itself too
	return err
}

// child returns a command that cannot outlive the tests, and sees no KVD_ variable.
func child(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// forking is held while a child is created.
var forking sync.Mutex

func spawn(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	forking.Lock()
	defer forking.Unlock()
	must(t, cmd.Start())
}

// sized chooses between the default run's value and that of -full.
func sized[T any](small, large T) T {
	if *full {
		return large
	}
	return small
}

// shareMachine lets a test overlap with others, unless its times count.
func shareMachine(t *testing.T) {
	if !*full {
		t.Parallel()
	}
}

// within logs how long something has taken since it began, and under -full holds it to the bound.
func within(t *testing.T, bound time.Duration, what string, began time.Time) {
	t.Helper()
	took := time.Since(began).Round(time.Millisecond)
	t.Logf("%s: %v", what, took)
	if *full && took > bound {
		t.Errorf("%s took %v; the bound is %v", what, took, bound)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check finds nothing wrong.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	began := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(began) > patience {
			t.Fatalf("still, after %v: %v", patience, err)
		}
		time.Sleep(pollEvery)
	}
}

// unless returns an error if the condition does not hold.
func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
