package fakedisk

import (
	"errors"
	"math/rand/v2"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/storage/journal"
	"github.com/kvd/kvd/storage/storagetest"
)

const (
	// One write in directOneIn is told that space is short. It then forces a
	// checkpoint, of which a short run would otherwise see hardly any.
	directOneIn = 24
	scarceBytes = 512 << 20
)

// journaled is the files of a disk whose engines run the real journal. The disk's
// own rows are then only a record of what has been acknowledged. It needs the disk's lock.
type journaled struct {
	dir         *storagetest.Dir
	random      *rand.Rand
	stopsBefore func(storagetest.Step) bool
	// doubtful is the write that a stop has interrupted, which may be found whole or not at all.
	doubtful []storage.Op
	// loss is why the files are of no more use.
	loss error
}

// UseJournal makes all later engines keep the rows in the real journal, in a fake
// directory. An engine fails with storagetest.ErrStopped from the step for which
// stopsBefore returns true, and that must not call the Disk.
//
// The power may be cut between two engines, and during the recovery. An engine fails
// from its start unless the files then hold exactly what has been acknowledged.
func (d *Disk) UseJournal(random rand.Source, stopsBefore func(storagetest.Step) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.stop(errCrashed)
	var ops []storage.Op
	d.rows.Ascend(func(r row) bool {
		ops = append(ops, storage.Op{Key: r.key, Value: r.value})
		return true
	})
	dir := storagetest.NewDir()
	d.files = &journaled{dir: dir, random: rand.New(random), stopsBefore: stopsBefore, loss: errors.Join(dir.OpenBase().Write(ops), dir.Sync())}
}

func (f *journaled) write(j *journal.Journal, ops []storage.Op) error {
	f.doubtful = ops
	if _, err := j.Free(); err != nil {
		return err
	}
	err := j.Write(ops)
	if err == nil {
		f.doubtful = nil
	}
	return err
}

// A crampedBase is short of space now and then.
type crampedBase struct {
	*storagetest.Base
	random *rand.Rand
}

func (b crampedBase) Free() (int64, error) {
	free, err := b.Base.Free()
	if b.random.IntN(directOneIn) == 0 {
		free = scarceBytes
	}
	return free, err
}
