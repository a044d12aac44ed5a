package fakedisk

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/google/btree"

	"github.com/kvd/kvd/storage/journal"
	"github.com/kvd/kvd/storage/storagetest"
)

const (
	// rehearsals is how many other ways in which a stop might have ended are tried, on copies
	// of the files. They cost far less than stops do, as no node has to start again.
	rehearsals = 12
	// One step of a recovery in relapseOneIn is stopped again.
	relapseOneIn = 12
)

var errLost = errors.New("an acknowledged write is lost, or another is torn")

// reopen returns the journal of the disk's next engine. It needs the disk's lock.
func (d *Disk) reopen() (*journal.Journal, error) {
	f := d.files
	withDoubtful := &Disk{rows: d.rows.Clone()}
	withDoubtful.apply(f.doubtful)
	for left := rehearsals; f.loss == nil; left-- {
		dir := f.dir
		if left > 0 {
			dir = dir.Clone()
		}
		j, err := f.recover(dir)
		if err != nil {
			f.loss = err
			break
		}
		written := holdsExactly(j, withDoubtful.rows)
		if !written && !holdsExactly(j, d.rows) {
			f.loss = errLost
		} else if left == 0 {
			if written {
				d.apply(f.doubtful)
			}
			f.doubtful = nil
			dir.Boot(f.stopsBefore)
			return j, nil
		}
		dir.Stop()
		_ = j.Close() // it can change nothing any more
	}
	return nil, f.loss
}

// recover boots until one recovery gets through. Half the stops are only the death
// of the process, which leaves what is unsynced for the next cut.
func (f *journaled) recover(dir *storagetest.Dir) (*journal.Journal, error) {
	for {
		if f.random.IntN(2) == 0 {
			dir.CutPower(f.random)
		}
		dir.Boot(func(storagetest.Step) bool { return f.random.IntN(relapseOneIn) == 0 })
		if j, err := f.start(dir); !errors.Is(err, storagetest.ErrStopped) {
			return j, err
		}
	}
}

func (f *journaled) start(dir *storagetest.Dir) (*journal.Journal, error) {
	recovery, err := journal.Inspect(dir)
	if err != nil {
		return nil, fmt.Errorf("an honest disk is refused: %w", err)
	}
	base := crampedBase{dir.OpenBase(), f.random}
	if version, _ := recovery.Version(); base.Version() < version {
		return nil, fmt.Errorf("an honest disk is refused: the base has version %d, and should have %d", base.Version(), version)
	}
	if err := recovery.Replay(base); err != nil {
		return nil, err
	}
	return recovery.Start(base)
}

func holdsExactly(j *journal.Journal, rows *btree.BTreeG[row]) bool {
	same, found := true, 0
	err := j.Scan(nil, nil, func(key, value []byte) bool {
		r, ok := rows.Get(row{key: key})
		same, found = ok && bytes.Equal(r.value, value), found+1
		return same
	})
	return err == nil && same && found == rows.Len()
}
