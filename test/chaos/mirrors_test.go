//go:build unix

package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/workload"
)

// mirrors runs a kvd mirror for each of a trial's buckets, into a second cluster of one node.
type mirrors struct {
	tr                 *trial
	target             *node
	processes          []*mirrorProcess
	kills, frozenKills int
}

// A mirrorProcess borrows from a node what it takes to kill a process, and to read its log.
type mirrorProcess struct {
	node
	args []string
}

func newMirrors(tr *trial) *mirrors {
	return &mirrors{tr: tr, target: newCluster(tr.t).form(1)[0]}
}

func (m *mirrors) add(bucket client.Bucket) {
	t, files := m.tr.t, filepath.Join(m.tr.dir, "mirror-"+bucket.Name)
	p := &mirrorProcess{node{t: t, name: "the mirror of " + bucket.Name, logFile: files + ".log"}, []string{
		"mirror", bucket.Name, "--url", strings.Join(urlsOf(m.tr.core)(), ","), "--to", m.target.URL, "--state", files + ".state",
	}}
	// A mirror with no state yet does not wait for a cluster that is in trouble.
	if out, status := runKvd(t, slices.Concat(p.args, []string{"--once", "--retry-for", patience.String()})...); status != 0 {
		t.Fatalf("%s ended with status %d:\n%s", p.name, status, out)
	}
	must(t, p.start())
	m.processes = append(m.processes, p)
	t.Cleanup(func() {
		if kill(&p.node); t.Failed() {
			t.Logf("the end of the log of %s:\n%s", p.name, lastLines(p.wholeLog(), 20))
		}
	})
}

func (p *mirrorProcess) start() error {
	log, err := os.OpenFile(p.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd, exited := child(binary, p.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	forking.Lock()
	defer forking.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the status is in cmd.ProcessState
	}()
	return nil
}

// disturb kills a mirror now and then, and leaves all running. Half the time the target is
// frozen meanwhile, so that requests of the dead mirror race with those of the next.
func (m *mirrors) disturb(ctx context.Context, random *rand.Rand) {
	pause := func(limit time.Duration) bool {
		return tasks.Sleep(ctx, time.Duration(random.Int64N(int64(limit))), nil)
	}
	for pause(3 * time.Second) {
		p := m.processes[random.IntN(len(m.processes))]
		if !p.running() {
			return // mustBeRunning reports it
		}
		if m.kills++; random.IntN(2) == 0 {
			m.frozenKills++
			m.target.signal(syscall.SIGSTOP)
			pause(500 * time.Millisecond)
		}
		kill(&p.node)
		pause(time.Second)
		if err := p.start(); err != nil {
			m.tr.t.Error(err)
		}
		pause(200 * time.Millisecond)
		m.target.signal(syscall.SIGCONT)
	}
}

func (m *mirrors) mustBeRunning() {
	for _, p := range m.processes {
		must(m.tr.t, unless(p.running(), "%s has ended with %v", p.name, p.cmd.ProcessState))
	}
}

func (m *mirrors) differs(bucket client.Bucket, want workload.Contents) error {
	got, err := workload.ReadBucket(m.tr.t.Context(), connect(m.tr, m.target), bucket)
	if err == nil {
		err = got.Differs(want)
	}
	if err != nil {
		return fmt.Errorf("the mirror of %s: %w", bucket, err)
	}
	return nil
}
