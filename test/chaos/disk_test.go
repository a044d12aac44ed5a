//go:build unix

package chaos

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

const nobody = 65534

// A diskFault readies a node that has yet to start. It returns how to break the node's disk, and how to repair it.
type diskFault func(t *testing.T, n *node) (inject, repair func())

func unwritable(t *testing.T, n *node) (inject, repair func()) {
	must(t, os.Mkdir(n.dir, 0o700))
	if os.Geteuid() == 0 { // whom permissions do not stop
		n.user = &syscall.Credential{Uid: nobody, Gid: nobody}
		must(t, os.Chown(n.dir, nobody, nobody))
	}
	repair = func() { must(t, os.Chmod(n.dir, 0o700)) }
	t.Cleanup(repair)
	return func() { must(t, os.Chmod(n.dir, 0o500)) }, repair
}

// filledUp has another program take every last byte, as fast as it can.
func filledUp(t *testing.T, n *node) (inject, repair func()) {
	moveToSmallDisk(t, n)
	hog := filepath.Join(filepath.Dir(n.dir), "hog")
	inject = func() {
		f, err := os.Create(hog)
		must(t, err)
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = f.Write(chunk)
		}
		must(t, errors.Join(f.Close(), unless(errors.Is(err, syscall.ENOSPC), "filling the disk: %v", err)))
	}
	return inject, func() { must(t, os.Remove(hog)) }
}

// moveToSmallDisk mounts a tmpfs in a namespace of its own, so that it cannot be left behind.
func moveToSmallDisk(t *testing.T, n *node) {
	dir := t.TempDir()
	args := []string{"--mount", "sh", "-c", `mount -t tmpfs -o size=136m tmpfs "$0" && echo mounted && read _`, dir}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	if _, err := exec.LookPath("unshare"); err != nil {
		t.Skip("a small disk needs Linux's mount namespaces: ", err)
	}
	holder := child("unshare", args...)
	hold, err := holder.StdinPipe()
	must(t, err)
	out, err := holder.StdoutPipe()
	must(t, err)
	holder.Stderr = holder.Stdout
	spawn(t, holder)
	t.Cleanup(func() {
		kill(n)
		_, _ = hold.Close(), holder.Wait()
	})
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "mounted\n" {
		t.Skip("this user may not mount a tmpfs: ", line)
	}
	n.dir = filepath.Join("/proc", strconv.Itoa(holder.Process.Pid), "root", dir, "data")
}

func TestAFailingDiskEndsTheNodeWithItsCause(t *testing.T) {
	shareMachine(t)
	for cause, fault := range map[string]diskFault{"not writable": unwritable, "no space left": filledUp} {
		t.Run(cause+"/under load", func(t *testing.T) { failDiskUnderLoad(t, fault, cause) })
		t.Run(cause+"/idle", func(t *testing.T) {
			shareMachine(t)
			n, l := newCluster(t).add(), newLedger(t)
			inject, repair := fault(t, n)
			start(n)
			l.put(10, n)
			breakDisk(n, inject, cause)
			repair()
			start(n)
			l.wantRead("r=quorum", n)
		})
	}
}

// breakDisk wants the node to exit with the cause, and to do the same when it is started again.
func breakDisk(n *node, inject func(), cause string) {
	n.t.Helper()
	began := time.Now()
	inject()
	n.wantExit(1, cause)
	within(n.t, 30*time.Second, "exiting", began)
	n.launch()
	n.wantExit(1, cause)
}

func failDiskUnderLoad(t *testing.T, fault diskFault, cause string) {
	shareMachine(t)
	c, l := newCluster(t), newLedger(t)
	victim := c.add()
	inject, repair := fault(t, victim)
	others := c.form(3)[1:]

	// With w=all, every acknowledgement vouches for the victim's disk.
	l.pause = sized(40*time.Millisecond, 0)
	stop := l.load(sized(30, 1000), "w=all", c.nodes...)
	breakDisk(victim, inject, cause)
	_ = stop() // with an owner down, they fail
	missed := newLedger(t)
	missed.last.Store(l.last.Load())
	missed.put(sized(30, 1000), others...)

	kill(others...)
	repair()
	start(victim)
	l.wantRead("r=1", victim)
	start(others...)
	eventually(t, func() error {
		held := []int64{victim.status().Keys, others[0].status().Keys, others[1].status().Keys}
		return unless(slices.Min(held) == slices.Max(held), "the nodes hold %v keys", held)
	})
	missed.wantCopies(3, victim)
}

func TestClientsCannotFillTheDiskAndDeletingMakesRoom(t *testing.T) {
	shareMachine(t)
	n, l := newCluster(t, "--retry-window", "1s", "--sweep-interval", "1s").add(), newLedger(t)
	moveToSmallDisk(t, n)
	l.valueBytes = 1 << 20
	start(n)
	var refusal error
	// The write that crosses the line may be stored and yet end as unknown.
	for refusal == nil || strings.Contains(refusal.Error(), "507 unknown") {
		refusal = l.putNext([]*node{n}, "w=quorum")
	}
	if !strings.Contains(refusal.Error(), "507 not-applied") {
		t.Fatal(refusal)
	}
	if s := n.status(); !slices.ContainsFunc(s.Warnings, func(w admin.Warning) bool { return w.Code == "disk-nearly-full" && w.Member == s.Node }) {
		t.Errorf("the status warns only of %v", s.Warnings)
	}
	l.wantRead("r=quorum", n)

	began := time.Now()
	l.remove(len(l.keys(true)), n)
	eventually(t, func() error { return l.putNext([]*node{n}, "w=quorum") })
	within(t, 30*time.Second, "making room", began)
}
