package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

const (
	pollEvery = 20 * time.Millisecond
	// patience bounds every wait, so that a run ends by itself.
	patience = 3 * time.Minute
)

// A process is one server. Its output goes to a file in the lab's directory.
type process struct {
	args []string
	log  *os.File
	cmd  *exec.Cmd
}

// newDir returns a path for one cluster's files, which does not exist yet.
func (l *lab) newDir() string { return filepath.Join(l.dir, rand.Text()) }

func (l *lab) spawn(args ...string) (*process, error) {
	log, err := os.CreateTemp(l.dir, "log")
	if err != nil {
		return nil, err
	}
	p := &process{args: args, log: log}
	return p, p.start()
}

func (p *process) start() error {
	p.cmd = exec.Command(p.args[0], p.args[1:]...)
	p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return p.cmd.Start()
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// await waits until check passes. If it never does, the error has the server's last words.
func (p *process) await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollEvery) {
		err := check()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(p.log.Name())
			return fmt.Errorf("%w\n%s", err, log[max(0, len(log)-2000):])
		}
	}
}

// servers are the processes of one system.
type servers []*process

func (s servers) kill() {
	for _, p := range s {
		p.kill()
	}
}

// usage is what servers have used so far.
type usage struct {
	cpuSeconds float64
	// written counts bytes passed to write calls: all that goes to sockets, and to the journal.
	written uint64
	// largest is the most anonymous memory that one of them has now, which includes its heap.
	largest uint64
}

func (s servers) usage() (u usage) {
	for _, p := range s {
		proc, err := procfs.NewProc(p.cmd.Process.Pid)
		if err != nil {
			continue // it has been killed
		}
		stat, _ := proc.Stat()
		io, _ := proc.IO()
		status, _ := proc.NewStatus()
		u = usage{u.cpuSeconds + stat.CPUTime(), u.written + io.WChar, max(u.largest, status.RssAnon)}
	}
	return u
}

func ownCPUSeconds() float64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
}

// stolenSeconds is the time for which a virtual machine's cores have been kept waiting.
func stolenSeconds() float64 {
	fs, _ := procfs.NewDefaultFS()
	stat, _ := fs.Stat()
	return stat.CPUTotal.Steal
}

// nextPort stays below the range from which the kernel gives ports to connections.
var nextPort = 20_000

func freeAddress() string {
	for {
		nextPort++
		address := fmt.Sprintf("127.0.0.1:%d", nextPort)
		if listener, err := net.Listen("tcp", address); err == nil {
			_ = listener.Close()
			return address
		}
	}
}
