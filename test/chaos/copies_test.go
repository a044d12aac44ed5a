//go:build unix

package chaos

import (
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

// copyData copies the directory of a node that is stopped or frozen.
func (n *node) copyData(to string) {
	n.t.Helper()
	must(n.t, os.RemoveAll(to))
	// The command keeps Badger's files sparse, and the owner that the node runs as.
	cp := child("cp", "-Rp", n.dir, to)
	spawn(n.t, cp)
	must(n.t, cp.Wait())
}

func (n *node) putDataBack(from string) {
	n.t.Helper()
	must(n.t, os.RemoveAll(n.dir))
	must(n.t, os.Rename(from, n.dir))
}

func (n *node) terminate() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
	if status := n.awaitExit(); status != 0 {
		n.t.Fatalf("%s ended with status %d:\n%s", n.name, status, n.log())
	}
}

// cloneOf returns a node on other ports, with a copy of the directory of one that is stopped.
func (c *cluster) cloneOf(original *node) *node {
	clone := c.add()
	clone.name = original.name
	original.copyData(clone.dir)
	return clone
}

func caughtUp(s admin.Status) error {
	behind := slices.ContainsFunc(s.Warnings, func(w admin.Warning) bool { return w.Code == "old-copy" && w.Member == s.Node })
	return unless(!behind, "it has not caught up: %+v", s.Warnings)
}

// misuseCopy starts a second process on a copy of a node's directory, and later puts such a copy back.
func (tr *trial) misuseCopy() {
	victim := tr.core[tr.random.IntN(len(tr.core))]
	var clone *node
	tr.during(event{Kind: "copy", Detail: victim.name, url: victim.URL}, func() {
		kill(victim)
		clone = tr.cloneOf(victim)
		victim.copyData(victim.dir + ".old")
		start(victim)
	})
	tr.dawdle(5 * time.Second)
	tr.during(event{Kind: "clone", Detail: victim.name}, func() {
		clone.launch()
		clone.wantExit(1, "already running")
		clone.discardData()
	})
	tr.dawdle(10 * time.Second)
	tr.during(event{Kind: "put back", Detail: victim.name, url: victim.URL}, func() {
		kill(victim)
		victim.putDataBack(victim.dir + ".old")
		start(victim)
	})
	victim.await(caughtUp)
	settle(tr.core...)
}

func TestCopiesOfARunningClusterAreRefused(t *testing.T) {
	shareMachine(t)
	c := newCluster(t)
	originals := c.form(3)
	var clones []*node
	for _, n := range originals {
		n.terminate()
	}
	for _, n := range originals {
		clones = append(clones, c.cloneOf(n))
	}
	start(originals...)
	for _, clone := range clones {
		clone.launch("--join", clones[0].peer)
	}
	for i, clone := range clones {
		clone.wantExit(1, "already running at "+originals[i].peer)
	}
	settle(originals...)
	for _, n := range originals {
		n.wantAnswer(http.MethodPut, "pw=all", http.StatusNoContent)
	}
}

// wantAnswer makes a request for one key.
func (n *node) wantAnswer(method, query string, status int) {
	n.t.Helper()
	options := with(query)
	if status == http.StatusServiceUnavailable {
		options.Query = "timeout=500"
	}
	r, err := n.Do(n.t.Context(), method, "/buckets/b/keys/k", "", options)
	if must(n.t, err); r.Status != status {
		n.t.Fatalf("%s through %s got %v, want %d", method, n.name, r, status)
	}
}

func TestADirectoryThatIsPutBackDoesNotCountUntilItHasCaughtUp(t *testing.T) {
	shareMachine(t)
	nodes := newCluster(t).form(3)
	a, b, c := nodes[0], nodes[1], nodes[2]
	c.terminate()
	c.copyData(c.dir + ".old")
	start(c)
	kill(b)
	a.wantAnswer(http.MethodPut, "", http.StatusNoContent)
	kill(a, c)
	c.putDataBack(c.dir + ".old")
	start(b, c)
	b.wantAnswer(http.MethodGet, "", http.StatusServiceUnavailable)
	c.wantAnswer(http.MethodGet, "", http.StatusServiceUnavailable)

	start(a)
	c.await(caughtUp)
	kill(a)
	b.wantAnswer(http.MethodGet, "", http.StatusOK)
}

func TestAWipedFounderDoesNotFoundASecondCluster(t *testing.T) {
	shareMachine(t)
	nodes := newCluster(t).form(3)
	founder := nodes[0]
	founder.wantAnswer(http.MethodPut, "", http.StatusNoContent)
	kill(founder)
	founder.discardData()
	founder.launch()
	founder.wantExit(1, "--replace "+founder.name)

	founder.launch("--join", nodes[1].peer, "--replace", founder.name)
	settle(nodes...)
	founder.wantAnswer(http.MethodGet, "", http.StatusOK)
}
