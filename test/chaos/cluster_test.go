//go:build unix

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

// A cluster owns some nodes' processes and files until its test ends.
type cluster struct {
	t     *testing.T
	dir   string
	http  *http.Client
	flags []string
	// links, if set, carries all traffic between the nodes added from then on.
	links *links
	nodes []*node
}

// trueSize reports whether nodes and requests have kvd's default settings.
func trueSize() bool { return *full || *profile != "" }

// requestTimeout keeps a busy machine from failing the small tests' requests.
func requestTimeout() time.Duration {
	if trueSize() {
		return 5 * time.Second
	}
	return time.Minute
}

// with returns the options of a request with those parameters.
func with(query string) workload.Options {
	return workload.Options{Query: fmt.Sprintf("%s&timeout=%d", query, requestTimeout().Milliseconds())}
}

// newCluster returns a cluster without nodes. Each will get the flags.
func newCluster(t *testing.T, flags ...string) *cluster {
	dir, err := os.MkdirTemp(scratch, "")
	must(t, errors.Join(err, os.Chmod(dir, 0o755)))
	if !trueSize() {
		flags = append(flags, "--low-memory", "--partitions", "16")
	}
	c := &cluster{t: t, dir: dir, flags: flags, http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience}}
	t.Cleanup(func() {
		kill(c.nodes...)
		c.http.CloseIdleConnections()
		for _, n := range c.nodes {
			if at := crashed.FindStringIndex(n.wholeLog()); at != nil {
				t.Errorf("%s crashed:\n%.4000s", n.name, n.wholeLog()[at[0]:])
			}
		}
		if t.Failed() {
			for _, n := range c.nodes[:min(len(c.nodes), 7)] {
				t.Logf("the end of %s's log:\n%s", n.name, lastLines(n.wholeLog(), 12))
			}
		}
		must(t, os.RemoveAll(dir))
	})
	return c
}

// add returns a node that has not been started. The first founds the cluster, and the rest join it.
func (c *cluster) add() *node {
	name := fmt.Sprint("n", len(c.nodes)+1)
	httpAddr, peer := claimPorts(c.t)
	n := &node{
		Client: workload.Client{HTTP: c.http, URL: "http://" + httpAddr}, t: c.t,
		name: name, dir: filepath.Join(c.dir, name), logFile: filepath.Join(c.dir, name+".log"),
		peer: peer, advertised: peer, flags: slices.Clone(c.flags),
	}
	if c.links != nil {
		n.advertised = c.links.proxy(n.peer)
	}
	if len(c.nodes) > 0 {
		n.flags = append(n.flags, "--join", c.nodes[0].advertised)
	}
	c.nodes = append(c.nodes, n)
	return n
}

// form adds nodes up to the number, starts them all, and returns them settled.
func (c *cluster) form(size int) []*node {
	c.t.Helper()
	for len(c.nodes) < size {
		c.add()
	}
	start(c.nodes...)
	settle(c.nodes...)
	return slices.Clone(c.nodes)
}

// settle waits until the nodes see each other alive, as the only members, with nothing moving.
func settle(members ...*node) {
	for _, n := range members {
		n.t.Helper()
		n.await(func(s admin.Status) error {
			alive := !slices.ContainsFunc(s.Members, func(m admin.Member) bool { return !m.Alive })
			return unless(s.Settled && alive && len(s.Members) == len(members), "not settled with %d members: %+v, %+v", len(members), s.Members, s.Move)
		})
	}
}

// heal waits until the members have settled, hold no hint, and agree on each target. It repairs nothing itself.
func heal(members []*node, targets []workload.Target) {
	t := members[0].t
	t.Helper()
	settle(members...)
	for _, n := range members {
		n.await(func(s admin.Status) error { return unless(s.Hints == 0, "%d hints", s.Hints) })
	}
	for _, target := range targets {
		eventually(t, func() error {
			found, err := members[0].Inspect(t.Context(), target.Key)
			differs := func(c admin.Copy) bool {
				return c.State == "no answer" || !reflect.DeepEqual(c.Siblings, found.Copies[0].Siblings)
			}
			return errors.Join(err, unless(!slices.ContainsFunc(found.Copies, differs), "the copies of %v differ: %+v", target, found))
		})
	}
}

// newTargets sets a bucket up for the mode, and returns some of its keys.
func (n *node) newTargets(bucket string, mode history.Mode, keys int) []workload.Target {
	n.t.Helper()
	props := fmt.Sprintf(`{"allow_mult":%v}`, mode == history.Siblings)
	must(n.t, n.SetProps(n.t.Context(), workload.Key{Bucket: bucket}, props))
	return workload.Targets(bucket, mode, keys)
}

func urlsOf(nodes []*node) func() []string {
	var urls []string
	for _, n := range nodes {
		urls = append(urls, n.URL)
	}
	return func() []string { return urls }
}

func without(nodes []*node, gone ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return slices.Contains(gone, n) })
}
