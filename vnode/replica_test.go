package vnode

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/vclock"
)

var testKey = object.Key{Bucket: "b", Name: "k"}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A heldEngine is Badger with a sync that a test can hold up.
type heldEngine struct {
	storage.Engine
	held atomic.Pointer[chan struct{}]
	// afterScan, unless it is nil, is called at the end of each scan.
	afterScan func()
}

func (e *heldEngine) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	if e.afterScan != nil {
		defer e.afterScan()
	}
	return e.Engine.Scan(prefix, from, visit)
}

func (e *heldEngine) Write(ops []storage.Op) error {
	if held := e.held.Load(); held != nil {
		<-*held
	}
	return e.Engine.Write(ops)
}

// A replica is a Host that owns a ring's only partition, with calls that must succeed.
type replica struct {
	*Host
	t      testing.TB
	engine *heldEngine
	state  *ring.State
}

func member(id ring.NodeID) ring.Member { return ring.Member{ID: id, Name: id.String(), Weight: 1} }

func newReplica(t testing.TB) *replica {
	r := &replica{t: t, state: must(ring.Found(1, member(1), 1, 1))}
	r.engine = &heldEngine{Engine: must(storage.OpenBadger(storage.BadgerConfig{Dir: t.TempDir(), Small: true}))}
	db := must(storage.Open(storage.Config{Engine: r.engine}))
	t.Cleanup(func() { r.ok(db.Close()) })
	r.Host = must(Open(t.Context(), Config{
		Self: 1, DB: db, Clock: must(clock.Open(t.Context(), db, clock.System)), State: func() *ring.State { return r.state },
		Behind: func(ring.Partition) error { return nil }, Random: rand.New(rand.NewPCG(rand.Uint64(), 1)),
		Log: slog.New(slog.DiscardHandler), MaxSiblings: 100, MaxSiblingBytes: 1 << 20, MaxHintBytes: 1 << 10,
	}))
	return r
}

func (r *replica) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *replica) refused(code wire.Code, err error) {
	r.t.Helper()
	if err == nil || wire.AsRefusal(err).Code != code {
		r.t.Fatalf("got %v; want a refusal with code %d", err, code)
	}
}

func (r *replica) restart() {
	r.ok(r.sync(r.t.Context()))
	r.Host = must(Open(r.t.Context(), r.cfg))
}

func (r *replica) adopt(next *ring.State, err error) {
	r.ok(r.Adopt(r.state, must(next, err)))
	r.state = next
}

func (r *replica) now() vclock.Time { return r.cfg.Clock.Now() }

// write is a repeatable request, named after its value. The value "-" deletes.
func (r *replica) write(value string, seen vclock.Clock) *wire.Write {
	w := &wire.Write{Key: testKey, Began: r.now(), Seen: seen, Sibling: object.Sibling{Repeatable: true}}
	w.Sibling.Stamp.Time = w.Began
	if copy(w.Sibling.Stamp.Request[:], value); value != "-" {
		w.Sibling.Content = &object.Content{Value: []byte(value)}
	}
	return w
}

func (r *replica) mint(w *wire.Write) wire.Copy {
	r.t.Helper()
	minted, err := r.Mint(r.t.Context(), w, 0)
	r.ok(err)
	return minted.Copy
}

// add writes a value without a context, and replace with that of a read.
func (r *replica) add(value string) wire.Copy { return r.mint(r.write(value, vclock.Clock{})) }

func (r *replica) replace(value string) wire.Copy { return r.mint(r.write(value, r.read().Clock)) }

// elsewhere is what another owner, which has never seen the key, mints for a value.
func (r *replica) elsewhere(value string) wire.Copy {
	return mintedElsewhere(r.write(value, vclock.Clock{}).Sibling)
}

func mintedElsewhere(s object.Sibling) wire.Copy {
	s.Dot = vclock.Dot{Actor: vclock.Actor(s.Stamp.Time), Time: s.Stamp.Time}
	return wire.Copy{Object: object.Object{}.Write(s, vclock.Clock{})}
}

func (r *replica) storing(c wire.Copy) *wire.Store {
	return &wire.Store{Key: testKey, Epoch: r.state.Epoch(), Began: r.now(), Purpose: wire.WriteBack, Copy: c}
}

// Store answers only when the copy is durable, as the node does.
func (r *replica) Store(ctx context.Context, m *wire.Store) (*wire.Stored, error) {
	stored, commit, err := r.Host.Store(ctx, m)
	if commit != nil {
		err = commit.Wait(ctx)
	}
	return stored, err
}

func (r *replica) store(c wire.Copy) *wire.Stored { return must(r.Store(r.t.Context(), r.storing(c))) }

func (r *replica) tryRead() (*wire.Found, error) {
	return r.Read(r.t.Context(), &wire.Read{Key: testKey, Epoch: r.state.Epoch()})
}

func (r *replica) read() object.Object {
	r.ok(r.sync(r.t.Context()))
	return must(r.tryRead()).Copy.Object
}

// holds checks the live siblings, twins included, in the order of their values.
func (r *replica) holds(want string) {
	r.t.Helper()
	var values []string
	for _, s := range r.read().Siblings {
		if s.Content != nil {
			values = append(values, string(s.Content.Value))
		}
	}
	if slices.Sort(values); strings.Join(values, " ") != want {
		r.t.Fatalf("holds %q; want %q", values, want)
	}
}

// sweep finishes a sweep that lets everything so far be forgotten.
func (r *replica) sweep() vclock.Time {
	mark := r.now()
	r.ok(r.Fence(r.t.Context(), mark))
	r.adopt(r.state.WithSweep(r.state.Swept(), int64(mark), int64(mark)))
	return mark
}

func (r *replica) rot(storageKey []byte) {
	r.ok(r.sync(r.t.Context()))
	r.ok(r.engine.Write([]storage.Op{{Key: storageKey, Value: []byte("not what was written")}}))
}

func (r *replica) root() wire.Root {
	return must(r.Roots(r.t.Context(), &wire.Compare{Partitions: []ring.Partition{0}})).Roots[0]
}
