package vnode

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

// counts returns those of the default type's buckets, and in how many answers they came.
func (r *replica) counts() (counts map[string]wire.Count, answers int, err error) {
	counts = map[string]wire.Count{}
	for left := index.Type(""); !left.Empty(); answers++ {
		reply, err := r.Counts(r.t.Context(), &wire.GetCounts{Partitions: []ring.Partition{0}, Range: left})
		if err != nil {
			return nil, answers, err
		}
		for _, b := range reply.Buckets {
			bucket := must(object.SplitKey(b.Position)).Bucket
			counts[bucket] = counts[bucket].Plus(b.Count)
		}
		left.From = reply.Through
	}
	return counts, answers, nil
}

// countsAreRight compares the counts with what a scan of the objects finds.
func (r *replica) countsAreRight(when string) {
	r.t.Helper()
	got, _, err := r.counts()
	want := map[string]wire.Count{}
	r.ok(r.cfg.DB.Scan([]byte{dataPrefix, 0, 0, byte(wire.Objects)}, nil, func(stored storage.Row) bool {
		found, ok := parseStored(stored)
		if !ok || found.Object.Generation < r.state.Generation(ring.Scope{Bucket: found.key.Bucket}) {
			return true
		}
		n, values := want[found.key.Bucket], found.Object.Values()
		n.Bytes += int64(len(found.key.Name))
		for _, s := range values {
			n.Bytes += int64(len(s.Content.Value))
		}
		if len(values) == 0 && !found.Damaged {
			n.Tombstones++
		} else {
			n.Keys++
		}
		if len(values) > 0 && !slices.ContainsFunc(values, func(s object.Sibling) bool { return s.Content.Expires == 0 }) {
			n.Expiring++
		}
		want[found.key.Bucket] = n
		return true
	}))
	if err != nil || !maps.Equal(got, want) {
		r.t.Fatalf("%s, the counts are %v (%v); a scan finds %v", when, got, err, want)
	}
}

// overwrite gives each key a new object in its bucket's present generation, all in one change. Nil is a tombstone.
func (r *replica) overwrite(keys map[object.Key][]*object.Content) {
	v := r.vnode(0)
	r.ok(v.lock.Do(r.t.Context(), func() error {
		olds := map[object.Key]row{}
		for key := range keys {
			olds[key] = must(v.latest(r.t.Context(), objectRow(key)))
		}
		c := v.change()
		for key, contents := range keys {
			var o object.Object
			for i, content := range contents {
				now := r.now()
				stamp := object.Stamp{Time: now, Request: object.RequestID{byte(i)}}
				o.Clock = o.Clock.With(vclock.Dot{Actor: 1, Time: now})
				o.Siblings = append(o.Siblings, object.Sibling{Dot: vclock.Dot{Actor: 1, Time: now}, Stamp: stamp, Content: content})
			}
			o.Generation = r.state.Generation(ring.Scope{Bucket: key.Bucket})
			c.put(olds[key], record{Object: o})
		}
		_, err := c.submit()
		return err
	}))
}

func (r *replica) rowsOf(prefix byte) (keys [][]byte) {
	r.ok(r.sync(r.t.Context()))
	r.ok(r.cfg.DB.Scan([]byte{prefix}, nil, func(stored storage.Row) bool {
		keys = append(keys, stored.Key)
		return true
	}))
	return keys
}

// loseAllCounts makes the directory one of a release that kept none, and opens it.
func (r *replica) loseAllCounts() {
	var b storage.Batch
	for _, key := range append(r.rowsOf(countPrefix), r.rowsOf(uncountedPrefix)...) {
		b.Delete(key)
	}
	r.ok(r.cfg.DB.Write(r.t.Context(), &b))
	r.restart()
}

// countOn takes at most so many steps of counting anew.
func (r *replica) countOn(steps int) {
	for v := r.vnode(0); steps > 0 && !v.counted(); steps-- {
		r.ok(v.lock.Do(r.t.Context(), func() error { return v.countMore(r.t.Context()) }))
	}
}

func TestCountsAreWhatAScanFinds(t *testing.T) {
	const seeds, steps = 3, 300
	for seed := range uint64(seeds) {
		r, dice := newReplica(t), rand.New(rand.NewPCG(seed, 0))
		bucket := func() string { return []string{"a", "b", "ab"}[dice.IntN(3)] }
		write := func() {
			keys := map[object.Key][]*object.Content{}
			for range 1 + dice.IntN(4) {
				contents := make([]*object.Content, dice.IntN(3)) // none deletes the row
				for i := range contents {
					if dice.IntN(4) > 0 {
						contents[i] = &object.Content{Value: make([]byte, dice.IntN(50)), Expires: object.Expiry(dice.IntN(2))}
					}
				}
				keys[object.Key{Bucket: bucket(), Name: fmt.Sprint(dice.IntN(12))}] = contents
			}
			r.overwrite(keys)
		}
		harm := func(prefix byte, how func([]byte)) {
			if rows := r.rowsOf(prefix); len(rows) > 0 {
				how(rows[dice.IntN(len(rows))])
			}
		}
		compared, trail := 0, []string{}
		for range steps {
			var did string
			switch n := dice.IntN(100); {
			case n < 55:
				did = "write"
				write()
			case n < 82:
				did = "count"
				r.countOn(1 + dice.IntN(20))
			case n < 86:
				did = "restart"
				r.restart()
			case n < 89:
				did = "forget"
				r.sweep()
				r.ok(r.Forget(t.Context()))
			case n < 92:
				did = "drop"
				r.dropScope(ring.Scope{Bucket: bucket()})
			case n < 94:
				did = "upgrade"
				r.loseAllCounts()
			case n < 96:
				did = "rot a count"
				harm(countPrefix, r.rot)
				write()
			case n < 98:
				did = "lose a count"
				harm(countPrefix, r.lose)
				r.scrub()
			default:
				did = "damage an object"
				harm(dataPrefix, []func([]byte){r.rot, r.lose}[dice.IntN(2)])
				r.scrub()
			}
			trail = append(trail, did)
			// It may refuse to answer, but only if it is going to count anew.
			if _, _, err := r.counts(); err == nil || r.vnode(0).counted() {
				r.countsAreRight(fmt.Sprintf("with seed %d, after %q", seed, trail[max(0, len(trail)-10):]))
				compared++
			}
		}
		r.ok(r.countAnew(t.Context()))
		if r.countsAreRight("at the end"); compared < steps/4 {
			t.Errorf("seed %d had counts after only %d steps", seed, compared)
		}
	}
}

func (r *replica) fillBuckets(buckets, keys, size int) {
	all := map[object.Key][]*object.Content{}
	for i := range buckets * keys {
		all[object.Key{Bucket: fmt.Sprint(i % buckets), Name: fmt.Sprint(i)}] = []*object.Content{{Value: []byte(strings.Repeat("v", size))}}
		if len(all) == 1000 {
			r.overwrite(all)
			clear(all)
		}
	}
	r.overwrite(all)
}

func TestADirectoryWithoutCountsIsCountedOnceWhileItIsWritten(t *testing.T) {
	r := newReplica(t)
	r.fillBuckets(2, 20, 1)
	r.loseAllCounts()
	r.countOn(10)
	r.restart()
	if _, _, err := r.counts(); err == nil || !r.Holdings().Partitions[0].Counting {
		t.Fatal("after a restart it takes a partition for counted that was not")
	}
	r.countOn(10)
	r.fillBuckets(2, 30, 5)
	r.ok(r.countAnew(t.Context()))
	r.restart()
	r.countsAreRight("after counting")
}

func TestCountingAnewMendsWhatItCannotRead(t *testing.T) {
	r := newReplica(t)
	r.fillBuckets(2, 20, 1)
	r.loseAllCounts()
	r.rot(r.rowsOf(dataPrefix)[20])
	r.ok(r.countAnew(t.Context()))
	if r.countsAreRight("after counting"); r.Usage().Damaged != 1 {
		t.Fatalf("the usage is %+v", r.Usage())
	}
}

func TestManyBucketsAreCountedAndSentInParts(t *testing.T) {
	r := newReplica(t)
	r.fillBuckets(wire.MaxCounts*3/2+1, 1, 1)
	r.loseAllCounts()
	r.ok(r.countAnew(t.Context()))
	r.countsAreRight("after counting")
	if _, answers, _ := r.counts(); answers != 2 {
		t.Fatalf("they came in %d answers", answers)
	}
}

func TestAnObjectThatAReadFindsCorruptLeavesItsCount(t *testing.T) {
	r := newReplica(t)
	r.add("a")
	r.rot(objectRow(testKey).storageKey(0))
	_, err := r.tryRead()
	r.refused(wire.CannotTell, err)
	r.ok(r.countAnew(t.Context()))
	r.countsAreRight("after the read")
}

// BenchmarkStoreOfANewKey changes a count with each write, which an overwrite of the same size does not.
func BenchmarkStoreOfANewKey(b *testing.B) {
	for _, buckets := range []int{1, 50_000} {
		b.Run(fmt.Sprint(buckets, " buckets"), func(b *testing.B) {
			r, content := newReplica(b), &object.Content{Value: make([]byte, 100)}
			for i := 0; b.Loop(); i++ {
				m := r.storing(mintedElsewhere(object.Sibling{Stamp: object.Stamp{Time: r.now()}, LastWriteWins: true, Content: content}))
				m.Purpose, m.Key = wire.NewValue, object.Key{Bucket: fmt.Sprint(i % buckets), Name: fmt.Sprint(i)}
				_, commit, err := r.Host.Store(b.Context(), m)
				if r.ok(err); i%256 == 0 {
					r.ok(commit.Wait(b.Context()))
				}
			}
		})
	}
}
