package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/node"
)

// A devCluster is nodes n1, n2 and so on, each in the subdirectory of that name.
type devCluster struct {
	dir string
	// nodes holds nil for those that did not start.
	nodes []*node.Node
}

// start resumes the nodes in the directory and adds new ones up to count, where 0 means those that are there, or the default.
func (c *devCluster) start(ctx context.Context, shared kvd.Config, count int) error {
	for {
		err := c.startAll(ctx, shared, count)
		if !errors.Is(err, lifecycle.ErrGone) {
			return err
		}
		// A node had left just before the last stop, and its directory has now been removed.
		// Start all afresh, so that the ports of the others are consecutive again.
		if err := c.close(); err != nil {
			return err
		}
	}
}

func (c *devCluster) startAll(ctx context.Context, shared kvd.Config, count int) error {
	numbers, err := nodesIn(c.dir)
	if err != nil {
		return err
	}
	resumed := len(numbers)
	count = cmp.Or(count, resumed, defaultDevNodes)
	if count < resumed {
		return usagef("%s holds %d nodes, more than --nodes %d; start them all, and shrink the cluster with kvd leave", c.dir, resumed, count)
	}
	// New nodes get higher numbers, so the first is always one that knows the cluster.
	for next := slices.Max(append(numbers, 0)) + 1; len(numbers) < count; next++ {
		numbers = append(numbers, next)
	}
	addrs, err := consecutive("--http", shared.HTTPAddr, count)
	pbAddrs, pbErr := consecutive("--pb", firstPBAddr(shared, count), count)
	if err := cmp.Or(err, pbErr); err != nil {
		return err
	}
	c.nodes = make([]*node.Node, count)
	startOne := func(ctx context.Context, i int, join ...string) (err error) {
		cfg := shared
		cfg.Name, cfg.HTTPAddr, cfg.PBAddr, cfg.Join = devName(numbers[i]), addrs[i], pbAddrs[i], join
		cfg.DataDir = filepath.Join(c.dir, cfg.Name)
		c.nodes[i], err = startNode(ctx, cfg)
		if errors.Is(err, lifecycle.ErrGone) {
			err = cmp.Or(os.RemoveAll(cfg.DataDir), err)
		}
		if err != nil {
			return fmt.Errorf("cannot start %s: %w", cfg.Name, err)
		}
		return nil
	}
	if err := startOne(ctx, 0); err != nil {
		return err
	}
	others, starting := errgroup.WithContext(ctx)
	for i := 1; i < count; i++ {
		others.Go(func() error { return startOne(starting, i, c.nodes[0].PeerAddr()) })
	}
	if err := others.Wait(); err != nil || count == resumed {
		return err
	}
	for _, n := range c.nodes {
		if err := n.WaitSettled(ctx); err != nil {
			return err
		}
	}
	return nil
}

func devName(number int) string { return "n" + strconv.Itoa(number) }

// nodesIn returns the numbers of the nodes in a directory, in order.
func nodesIn(dir string) ([]int, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, e := range entries {
		number, _ := strconv.Atoi(strings.TrimPrefix(e.Name(), "n"))
		switch {
		case number > 0 && e.Name() == devName(number):
			numbers = append(numbers, number)
		case !strings.HasPrefix(e.Name(), ".") && e.Name() != "lost+found":
			return nil, fmt.Errorf("%s holds files that are not from kvd dev, such as %q; choose an empty directory", dir, e.Name())
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// firstPBAddr is Riak's own port only for a cluster on the usual HTTP ports, so that
// --http is enough to run a second one, and only if the ports from there on stop short of those.
func firstPBAddr(shared kvd.Config, count int) string {
	const riakPB, riakHTTP = 8087, 8098
	port := 0
	if shared.HTTPAddr == defaultHTTPAddr && riakPB+count <= riakHTTP {
		port = riakPB
	}
	return cmp.Or(shared.PBAddr, net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
}

// consecutive returns so many addresses from the first on. Port 0 stays 0.
func consecutive(flag, first string, count int) ([]string, error) {
	host, digits, err := net.SplitHostPort(first)
	port, portErr := strconv.Atoi(digits)
	if err != nil || portErr != nil || port < 0 || port > math.MaxUint16-count+1 {
		return nil, usagef("%s must be HOST:PORT with a port from 0 to %d, not %q", flag, math.MaxUint16-count+1, first)
	}
	addrs := make([]string, count)
	for i := range addrs {
		addrs[i] = net.JoinHostPort(host, strconv.Itoa(port+i*min(port, 1)))
	}
	return addrs, nil
}

// watch returns when ctx ends, a node fails, or all have left.
func (c *devCluster) watch(ctx context.Context, left func(name string)) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopped := make(chan *node.Node, len(c.nodes))
	for _, n := range c.nodes {
		watchers.Go(func() {
			select {
			case <-n.Done():
				stopped <- n
			case <-ctx.Done():
			}
		})
	}
	for range c.nodes {
		select {
		case <-ctx.Done():
			return nil
		case n := <-stopped:
			c.nodes = slices.DeleteFunc(c.nodes, func(other *node.Node) bool { return other == n })
			if err := n.Err(); err != nil {
				return fmt.Errorf("%s failed: %w", n.Name(), err)
			}
			// It has handed everything over, and its directory could never be started again.
			if err := os.RemoveAll(filepath.Join(c.dir, n.Name())); err != nil {
				return err
			}
			left(n.Name())
		}
	}
	return nil
}

func (c *devCluster) close() error {
	var closing errgroup.Group
	for _, n := range c.nodes {
		if n != nil {
			closing.Go(n.Close)
		}
	}
	return closeInTime(closing.Wait)
}
