package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/membership"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/meta"
	"github.com/kvd/kvd/vnode"
)

// RecoverConfig names the data directories of stopped survivors.
type RecoverConfig struct {
	// DataDir becomes the only member of a new cluster.
	DataDir string
	// From are merged into it.
	From []string
	Log  *slog.Logger
}

// Recovery says what a recovered cluster holds, and what it may lack.
type Recovery struct {
	Name       string
	Keys       int64
	Partitions int
	// Lost counts the partitions of which no survivor was an owner, and Partial
	// those for which they were too few to hold every acknowledged write.
	Lost, Partial int
	// Absent names the former members whose data was not included.
	Absent []string
}

// Recover founds a new cluster from survivors' data. The old cluster's members
// cannot talk to it. If it is interrupted it can be run again.
func Recover(ctx context.Context, cfg RecoverConfig) (_ Recovery, err error) {
	log := cmp.Or(cfg.Log, slog.Default())
	var survivors []*survivor
	for _, dir := range append([]string{cfg.DataDir}, cfg.From...) {
		s, openErr := openSurvivor(dir, log)
		if openErr != nil {
			return Recovery{}, openErr
		}
		defer func() { err = errors.Join(err, s.db.Close()) }()
		survivors = append(survivors, s)
	}
	first := survivors[0]
	last := slices.MaxFunc(survivors, func(a, b *survivor) int { return cmp.Compare(a.state.Epoch(), b.state.Epoch()) }).state
	cluster := ring.ClusterID(max(1, rand.Uint64()))
	for _, s := range survivors {
		if s.state.Cluster() != first.state.Cluster() {
			return Recovery{}, fmt.Errorf("cannot recover: %s and %s belong to different clusters", first.dir, s.dir)
		}
	}
	for _, s := range survivors {
		if err := s.ownEverything(ctx, last, cluster, log); err != nil {
			return Recovery{}, fmt.Errorf("cannot recover from %s: %w", s.dir, err)
		}
	}
	for _, s := range survivors {
		if err := first.absorb(ctx, s); err != nil {
			return Recovery{}, fmt.Errorf("cannot recover from %s: %w", s.dir, err)
		}
	}
	// The fence is how the survivors' times, which the node's must follow, reach the disk.
	if err := first.host.Fence(ctx, first.clock.Now()); err != nil {
		return Recovery{}, err
	}
	return report(last, survivors), membership.Save(ctx, first.db, first.state)
}

// A survivor is the data directory of a stopped node.
type survivor struct {
	dir   string
	db    *storage.DB
	id    ring.NodeID
	state *ring.State
	clock *clock.Clock
	host  *vnode.Host
}

func openSurvivor(dir string, log *slog.Logger) (*survivor, error) {
	if files, err := os.ReadDir(dir); err != nil || len(files) == 0 {
		return nil, fmt.Errorf("cannot recover from %s: %w", dir, cmp.Or(err, errors.New("the directory is empty")))
	}
	engine, err := storage.OpenBadger(storage.BadgerConfig{Dir: dir, Log: log})
	if err != nil {
		return nil, err
	}
	db, err := storage.Open(storage.Config{Engine: engine, Log: log})
	if err != nil {
		return nil, err
	}
	self, err1 := meta.Load[lifecycle.Identity](db, meta.Identity)
	state, err2 := membership.Load(db)
	if err := errors.Join(err1, err2); err != nil || state == nil {
		return nil, errors.Join(fmt.Errorf("cannot recover from %s: %w", dir, cmp.Or(err, errors.New("it has never been in a cluster"))), db.Close())
	}
	return &survivor{dir: dir, db: db, id: self.ID, state: state}, nil
}

// ownEverything opens the survivor's vnodes as those of a cluster's only member.
func (s *survivor) ownEverything(ctx context.Context, last *ring.State, cluster ring.ClusterID, log *slog.Logger) (err error) {
	s.state, err = last.Recover(cluster, s.id)
	if err != nil {
		return err
	}
	s.clock, err = clock.Open(ctx, s.db, clock.System)
	if err != nil {
		return err
	}
	s.host, err = vnode.Open(ctx, vnode.Config{
		Self: s.id, DB: s.db, Clock: s.clock, Random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Log: log,
		State: func() *ring.State { return s.state }, Behind: func(ring.Partition) error { return nil },
	})
	if err == nil && int64(s.host.Fenced()) < last.Swept() {
		return errors.New("it is an old copy, which would bring deleted data back")
	}
	return err
}

// absorb merges in all that another survivor holds, its hints included.
func (s *survivor) absorb(ctx context.Context, other *survivor) error {
	s.clock.Raise(other.clock.Now())
	for hint, err := range other.host.Hints(ctx) {
		if err == nil {
			err = s.host.Merge(ctx, s.state.Locate(hint.Key.Hash()), []wire.Row{hint}, s.clock.Now())
		}
		if err != nil {
			return err
		}
	}
	if other == s {
		return nil
	}
	for p := range ring.Partition(s.state.Partitions()) {
		for section := range wire.Section(wire.Sections) {
			if err := s.absorbTree(ctx, other, wire.Range{Partition: p, Section: section}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *survivor) absorbTree(ctx context.Context, other *survivor, left wire.Range) error {
	for leaf := range wire.LeafCount {
		left.Leaves = append(left.Leaves, byte(leaf))
	}
	for {
		batch, err := other.host.Rows(ctx, &wire.Pull{Range: left})
		if err == nil {
			err = s.host.Merge(ctx, left.Partition, batch.Rows, s.clock.Now())
		}
		if err != nil || len(batch.Next) == 0 {
			return err
		}
		left.Leaves, left.From = left.Leaves[slices.Index(left.Leaves, batch.Next[0]):], batch.Next
	}
}

func report(last *ring.State, survivors []*survivor) Recovery {
	first := survivors[0]
	lost := func(id ring.NodeID) bool {
		return !slices.ContainsFunc(survivors, func(s *survivor) bool { return s.id == id })
	}
	r := Recovery{Name: lifecycle.NameIn(last, first.id), Keys: first.host.Usage().Keys, Partitions: last.Partitions()}
	for _, m := range last.Members() {
		if lost(m.ID) {
			r.Absent = append(r.Absent, m.Name)
		}
	}
	for p := range ring.Partition(last.Partitions()) {
		owners := last.Placement(p).Owners
		switch present := len(slices.DeleteFunc(slices.Clone(owners), lost)); {
		case present == 0:
			r.Lost++
		case len(owners)-present > len(owners)/2:
			r.Partial++
		}
	}
	return r
}
