package fakedisk_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
)

func TestNothingIsAcknowledgedOrReadBeforeItsSync(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		must(t, db.Write(t.Context(), setting("k", "old")))
		release := disk.Hold()
		commit, barrier := submit(t, db, setting("k", "new")), submit(t, db, setting())
		if !pending(commit) || !pending(barrier) {
			t.Fatal("the commit, or a barrier behind it, finished before the sync")
		}
		durable, _ := db.Get([]byte("k"))
		latest, _ := db.Latest([]byte("k"))
		if string(durable) != "old" || string(latest) != "new" {
			t.Fatalf("during the sync Get = %q and Latest = %q", durable, latest)
		}
		release()
		must(t, barrier.Wait(t.Context()))
		if got, _ := db.Get([]byte("k")); pending(commit) || string(got) != "new" {
			t.Fatalf("after the sync Get = %q", got)
		}
	})
}

func TestLatestSeesAQueuedDeleteAfterTheWriteBeforeItHasSynced(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		disk.SetSyncDelay(func() time.Duration { return time.Millisecond })
		first := submit(t, db, setting("k", "v"))
		synctest.Wait()
		var b storage.Batch
		b.Delete([]byte("k"))
		submit(t, db, &b)
		must(t, first.Wait(t.Context()))
		_, err := db.Latest([]byte("k"))
		wantIs(t, err, storage.ErrNotFound)
	})
}

func TestBatchesThatGatherDuringASyncShareTheNext(t *testing.T) {
	for _, c := range []struct{ valueBytes, syncs int }{{10, 2}, {1500, 3}} { // the larger ones overflow one transaction
		simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
			syncs := 0
			disk.SetSyncDelay(func() time.Duration { syncs++; return time.Millisecond })
			last := submit(t, db, setting("first", ""))
			synctest.Wait()
			for i := range 2000 {
				last = submit(t, db, setting(fmt.Sprint(i), strings.Repeat("v", c.valueBytes)))
			}
			must(t, last.Wait(t.Context()))
			if rows := len(disk.Keys(nil)); syncs != c.syncs || rows != 2001 {
				t.Fatalf("%d rows took %d syncs, want 2001 in %d", rows, syncs, c.syncs)
			}
		})
	}
}

func TestACrashForgetsOnlyWhatWasNotAcknowledged(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		must(t, db.Write(t.Context(), setting("kept", "v")))
		release := disk.Hold()
		commit := submit(t, db, setting("lost", "v"))
		synctest.Wait()
		disk.Crash()
		release()
		if commit.Wait(t.Context()) == nil {
			t.Error("the lost batch was acknowledged")
		}
		if rows := scan(t, openOn(t, disk.Open()), "", ""); !slices.Equal(rows, []string{"kept=v"}) {
			t.Errorf("found %q", rows)
		}
	})
}

func TestAFullQueueRefusesSubmitAndHoldsWriteBack(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		release, large := disk.Hold(), setting("large", strings.Repeat("v", 1<<20))
		submit(t, db, large)
		synctest.Wait()
		for range 32 {
			submit(t, db, large)
		}
		_, err := db.Submit(setting("refused", "v"))
		wantIs(t, err, storage.ErrBusy)
		time.AfterFunc(time.Second, release)
		must(t, db.Write(t.Context(), setting("patient", "v")))
		if keys := fmt.Sprintf("%s", disk.Keys(nil)); keys != "[large patient]" {
			t.Fatalf("found %s", keys)
		}
	})
}

func TestACorruptRowIsReportedAndItsNeighboursAreNot(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		must(t, db.Write(t.Context(), setting("a", "1", "b", "2", "c", "3")))
		disk.Corrupt(func(key []byte) bool { return string(key) == "b" })
		_, err := db.Get([]byte("b"))
		wantIs(t, err, storage.ErrCorrupt)
		var corrupt []bool
		must(t, db.Scan(nil, nil, func(r storage.Row) bool { corrupt = append(corrupt, r.Corrupt); return true }))
		if !slices.Equal(corrupt, []bool{false, true, false}) || db.Err() != nil {
			t.Fatalf("corrupt: %v, and the disk's verdict is %v", corrupt, db.Err())
		}
	})
}

func TestBulkBatchesAreRefusedFirstAndLeaveRoomForOthers(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		defer disk.Hold()()
		submit(t, db, setting("syncing", "v"))
		synctest.Wait()
		large, small := setting("large", strings.Repeat("v", 40<<20)), setting("small", "v")
		large.Bulk, small.Bulk = true, true
		submit(t, db, large)
		_, err := db.Submit(small)
		wantIs(t, err, storage.ErrBusy)
		submit(t, db, setting("single", "v"))
	})
}

func TestACallbackGetsTheOutcomeOfItsSyncOnce(t *testing.T) {
	for _, failure := range []error{nil, errors.New("input/output error")} {
		simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
			release := disk.Hold()
			outcomes := make(chan error, 4)
			report := func(err error) { outcomes <- err }
			syncing := submit(t, db, setting("first", "v"))
			synctest.Wait()
			queued := submit(t, db, setting("second", "v"))
			syncing.Then(report)
			queued.Then(report)
			synctest.Wait()
			if len(outcomes) > 0 {
				t.Fatal("a callback ran before the sync")
			}
			disk.FailWrites(failure)
			release()
			synctest.Wait()
			queued.Then(report)
			if len(outcomes) != 3 {
				t.Fatalf("%d of the 3 callbacks ran", len(outcomes))
			}
			for range 3 {
				wantIs(t, <-outcomes, failure)
			}
		})
	}
}
