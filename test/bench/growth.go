package main

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/base/tasks"
)

const (
	missedKeys = 100
	// idleFor is how long an idle cluster is watched. It has started its scrub by then.
	idleFor = 20 * time.Second
	// restFor is how long a disk's use must stand still to count as compacted.
	restFor = 15 * time.Second
)

// measureGrowth fills one cluster to a tenth of the keys and then to all, and looks at what that costs.
func (l *lab) measureGrowth(ctx context.Context) error {
	c, err := l.startKvd(ctx, 3, false)
	defer c.close()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%d keys", l.manyKeys)
	record := func(unit string, value float64) { l.results.add(name, unit, "kvd", value) }
	largest := c.watchMemory(ctx)
	err = l.grow(ctx, c)
	heap, resident := largest()
	record("largest heap in use, MiB", heap/(1<<20))
	if record("most anonymous memory, MiB", resident/(1<<20)); err != nil {
		return err
	}
	for _, step := range []func(context.Context, *kvdCluster, func(string, float64)) error{l.restart, l.rest, l.mend} {
		if err := step(ctx, c, record); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) grow(ctx context.Context, c *kvdCluster) error {
	held, small := 0, map[string]float64{}
	for _, keys := range []int{l.manyKeys / 10, l.manyKeys} {
		if err := c.fill(ctx, held, keys); err != nil {
			return err
		}
		for reads, kind := range []string{"puts", "gets"} {
			plan := l.usual()
			// Long enough for compactions to take their share.
			plan.Keys, plan.Reads, plan.Duration = keys, float64(reads), 4*l.duration
			workload := fmt.Sprintf("%d keys, %s", keys, kind)
			if rate := l.measure(ctx, c.subject(), workload, plan); held == 0 {
				small[kind] = rate
			} else {
				l.results.add(workload, "share of the rate at a tenth", "kvd", rate/small[kind])
			}
		}
		held = keys
	}
	return ctx.Err()
}

var heapInUse = regexp.MustCompile(`(?m)^go_memstats_heap_inuse_bytes (\S+)$`)

// watchMemory samples each node until the function that it returns is called for the greatest samples.
func (c *kvdCluster) watchMemory(ctx context.Context) func() (heap, resident float64) {
	ctx, stop := context.WithCancel(ctx)
	var heap, resident float64
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for tasks.Sleep(ctx, time.Second, nil) {
			resident = max(resident, float64(c.servers.usage().largest))
			for node := range c.servers {
				page, _ := c.call(ctx, node, http.MethodGet, "/metrics", "")
				if found := heapInUse.FindSubmatch(page); found != nil {
					bytes, _ := strconv.ParseFloat(string(found[1]), 64)
					heap = max(heap, bytes)
				}
			}
		}
	})
	return func() (float64, float64) {
		stop()
		watcher.Wait()
		return heap, resident
	}
}

func (l *lab) restart(ctx context.Context, c *kvdCluster, record func(string, float64)) error {
	p := c.servers[0]
	p.kill()
	start := time.Now()
	if err := p.start(); err != nil {
		return err
	}
	err := p.await(ctx, func() error {
		_, err := c.call(ctx, 0, http.MethodGet, "/buckets/"+bucket+"/keys/key-0?r=all", "")
		return err
	})
	record("kill -9 to first read, s", time.Since(start).Seconds())
	return err
}

func (l *lab) rest(ctx context.Context, c *kvdCluster, record func(string, float64)) error {
	used := c.settledDiskUse(ctx)
	record("disk use over the values held", float64(used)/float64(len(c.servers)*l.manyKeys*l.usual().ValueBytes))
	before := c.servers.usage()
	tasks.Sleep(ctx, idleFor, nil)
	record("an idle node's % of a core", 100*(c.servers.usage().cpuSeconds-before.cpuSeconds)/idleFor.Seconds()/float64(len(c.servers)))
	return ctx.Err()
}

// settledDiskUse waits until checkpoints and compactions have ceased to change the use of the disk.
func (c *kvdCluster) settledDiskUse(ctx context.Context) (used int64) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline) && tasks.Sleep(ctx, restFor, nil); {
		before := used
		if used = diskUse(c.dir); max(used-before, before-used) < used/100 {
			break
		}
	}
	return used
}

// diskUse counts blocks, since some files are sparse. It passes over files that go away meanwhile.
func diskUse(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil {
			bytes += stat.Blocks * 512
		}
		return nil
	})
	return bytes
}

// mend counts all that the nodes send from the return of one that missed some keys until it has them.
func (l *lab) mend(ctx context.Context, c *kvdCluster, record func(string, float64)) error {
	p, others := c.servers[0], c.servers[1:]
	p.kill()
	away := *c
	away.urls = c.urls[1:]
	if err := away.fill(ctx, l.manyKeys, l.manyKeys+missedKeys); err != nil {
		return err
	}
	before := others.usage()
	if err := p.start(); err != nil {
		return err
	}
	_, err := c.awaitStatus(ctx, 0, func(s admin.Status) bool { return s.Keys == int64(l.manyKeys+missedKeys) })
	record("% of the data sent to mend 100 keys", 100*float64(c.servers.usage().written-before.written)/float64(l.manyKeys*l.usual().ValueBytes))
	return err
}
