//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// feeds is what the profile "feed" adds to a trial: for each bucket a follower, a mirror, and a writer of cold keys.
type feeds struct {
	tr        *trial
	source    *client.Client
	followers []*follower
	mirrors   *mirrors
	// calm ends the writers and the killing of mirrors, and stop the followers.
	calm, stop         context.CancelFunc
	troubling, reading sync.WaitGroup
}

func connect(tr *trial, nodes ...*node) *client.Client {
	c, err := client.New(client.Config{URLs: urlsOf(nodes)(), HTTPClient: tr.http, RetryFor: time.Second})
	must(tr.t, err)
	return c
}

// startFeeds turns the feeds on for buckets that the workload is already writing to.
func startFeeds(tr *trial) *feeds {
	f := &feeds{tr: tr, source: connect(tr, tr.core...), mirrors: newMirrors(tr)}
	running, stop := context.WithCancel(tr.t.Context())
	troubled, calm := context.WithCancel(running)
	f.calm, f.stop = calm, stop
	tr.t.Cleanup(func() { // the test's context has ended
		f.troubling.Wait()
		f.reading.Wait()
	})
	for i, mode := range tr.modes {
		bucket, stream := client.Bucket{Name: string(mode)}, uint64(3*i)
		must(tr.t, tr.core[0].SetProps(running, workload.Key{Bucket: bucket.Name}, `{"changes":true}`))
		fo := &follower{tr: tr, bucket: bucket, copy: workload.Contents{}, clocks: map[string]vclock.Clock{}}
		for _, n := range tr.core {
			fo.nodes = append(fo.nodes, connect(tr, n))
		}
		f.followers = append(f.followers, fo)
		f.mirrors.add(bucket)
		f.reading.Go(func() { fo.follow(running, rand.New(rand.NewPCG(tr.seed, stream+1))) })
		f.troubling.Go(func() { f.writeColdKeys(troubled, bucket, rand.New(rand.NewPCG(tr.seed, stream+2))) })
	}
	f.troubling.Go(func() { f.mirrors.disturb(troubled, rand.New(rand.NewPCG(tr.seed, 100))) })
	return f
}

// writeColdKeys changes each of ever new keys a few times, and then never again. A change
// that a feed misses then shows at the end, where on a busy key the next one would cover it up.
func (f *feeds) writeColdKeys(ctx context.Context, bucket client.Bucket, random *rand.Rand) {
	for n := 0; tasks.Sleep(ctx, 25*time.Millisecond, nil); n++ {
		key := bucket.Key(fmt.Sprint("cold", n/3+random.IntN(20)))
		value := client.Value{Data: fmt.Append(nil, n), Meta: map[string]string{"n": fmt.Sprint(n)}, Indexes: map[string][]string{"n_int": {fmt.Sprint(n)}}}
		// Whatever became of a write, the copies must end as the bucket does.
		switch random.IntN(4) {
		case 0:
			_ = f.source.Delete(ctx, key)
		case 1:
			_ = f.source.Add(ctx, key, value)
		default:
			_ = f.source.Put(ctx, key, value)
		}
	}
}

// check follows the end of the faults and of the workload.
func (f *feeds) check() {
	t := f.tr.t
	f.calm()
	f.troubling.Wait()
	for _, fo := range f.followers {
		var want workload.Contents
		eventually(t, func() (err error) {
			f.mirrors.mustBeRunning()
			if want, err = workload.ReadBucket(t.Context(), f.source, fo.bucket); err != nil {
				return err
			}
			return errors.Join(fo.differs(want), f.mirrors.differs(fo.bucket, want))
		})
		t.Logf("the follower's copy and the mirror of %s are exact, with %d keys", fo.bucket, len(want))
	}
	f.stop()
	f.reading.Wait()
	for _, fo := range f.followers {
		t.Logf("the follower of %s had %d events, %d of them deletes, in %d steps", fo.bucket, fo.events, fo.deletes, fo.steps)
		must(t, unless(fo.deletes > 0 && len(fo.copy) > 0, "so it proves nothing"))
	}
	t.Logf("the mirrors were killed %d times, %d of them while the target was frozen", f.mirrors.kills, f.mirrors.frozenKills)
	must(t, unless(f.mirrors.kills > 0, "so they prove nothing"))
}

// A follower keeps a copy of a bucket. It turns to a random node after every few steps.
type follower struct {
	tr     *trial
	bucket client.Bucket
	nodes  []*client.Client

	mu                     sync.Mutex
	copy                   workload.Contents
	clocks                 map[string]vclock.Clock
	steps, events, deletes int
}

func (f *follower) follow(ctx context.Context, random *rand.Rand) {
	for cursor := ""; tasks.Sleep(ctx, time.Duration(random.IntN(100))*time.Millisecond, nil); {
		options := client.WatchOptions{Since: cursor, PageSize: 1 << random.IntN(10), Heartbeat: time.Second}
		for changes, err := range f.nodes[random.IntN(len(f.nodes))].Watch(ctx, f.bucket, options) {
			if errors.Is(err, client.ErrStalled) || ctx.Err() != nil {
				break
			} else if err != nil {
				f.tr.t.Errorf("the follower of %s: %v", f.bucket, err)
				return
			}
			f.apply(changes.Events)
			if cursor = changes.Cursor; random.IntN(2) == 0 {
				break
			}
		}
	}
}

func (f *follower) apply(events []client.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.steps++
	for _, e := range events {
		name := e.Key.Name
		seen, err := vclock.ParseToken(e.Context, object.Key{Bucket: f.bucket.Name, Name: name}.Bytes())
		if err != nil && !e.Deleted() { // a write that too few owners have yet may read as a key that was never written
			f.tr.t.Errorf("the event of %v has no context: %v", e.Key, err)
		}
		// A state that differs from the last must have some write that the last had not seen.
		next := workload.Contents{name: e.Values}
		if change := next.Differs(workload.Contents{name: f.copy[name]}); change != nil && f.clocks[name].Includes(seen.Clock) {
			f.tr.t.Errorf("at %v the follower of %s saw a key go back from %v to %v: %v", f.tr.now(), f.bucket, f.clocks[name], seen.Clock, change)
		}
		f.copy.Apply(e.Object)
		f.clocks[name] = f.clocks[name].Join(seen.Clock)
		f.events++
		if e.Deleted() {
			f.deletes++
		}
	}
}

func (f *follower) differs(want workload.Contents) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.copy.Differs(want); err != nil {
		return fmt.Errorf("the follower's copy of %s is wrong: %w", f.bucket, err)
	}
	return nil
}
