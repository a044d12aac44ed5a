package fakedisk_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/storage"
	"github.com/kvd/kvd/test/internal/fakedisk"
)

func TestAFailingDiskIsFoundWithinThirtySecondsBusyOrIdle(t *testing.T) {
	faults := map[string]func(*fakedisk.Disk){
		"input/output error": func(d *fakedisk.Disk) { d.FailWrites(errors.New("input/output error")) },
		"no space left":      func(d *fakedisk.Disk) { d.SetFree(1 << 20) },
		"a write hangs":      func(d *fakedisk.Disk) { d.Hold() },
	}
	for cause, inject := range faults {
		for _, load := range []string{"idle", "busy"} {
			t.Run(cause+"/"+load, func(t *testing.T) {
				simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
					inject(disk)
					began := time.Now()
					if load == "busy" {
						err := db.Write(t.Context(), setting("k", "v"))
						if durable := len(disk.Keys(nil)) == 1; err == nil && !durable {
							t.Error("a write that is not on the disk was acknowledged")
						}
					}
					<-db.Done()
					_, refusal := db.Submit(setting("k", "v"))
					wantIs(t, refusal, db.Err())
					must(t, db.Close())
					if took := time.Since(began); took > 30*time.Second || !strings.Contains(db.Err().Error(), cause) {
						t.Fatalf("after %v: %v", took, db.Err())
					}
				})
			})
		}
	}
}

func TestASlowDiskHasNotFailed(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		disk.SetSyncDelay(func() time.Duration { return 10 * time.Second })
		for range 10 {
			must(t, db.Write(t.Context(), setting("k", "v")))
		}
	})
}

func TestCloseGivesUpOnAHangingWriteAndSaysSo(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		disk.Hold()
		commit := submit(t, db, setting("k", "v"))
		if db.Close() == nil || commit.Wait(t.Context()) == nil {
			t.Fatal("Close or the commit reports success")
		}
	})
}

func TestANearlyFullDiskKeepsItsLastSpaceForDeletes(t *testing.T) {
	simulated(t, func(t *testing.T, disk *fakedisk.Disk, db *storage.DB) {
		value := strings.Repeat("v", 4<<20)
		disk.SetFree(114 << 20)
		must(t, db.Write(t.Context(), setting("small", "v")))
		if db.NearlyFull() {
			t.Fatal("nearly full with 114 MiB free")
		}
		must(t, db.Write(t.Context(), setting("large", value)))
		if !db.NearlyFull() {
			t.Fatal("not nearly full with 110 MiB free")
		}

		disk.SetFree(60 << 20)
		must(t, db.Write(t.Context(), setting("tombstone", "v")))
		wantIs(t, db.Write(t.Context(), setting("another", value)), storage.ErrNoSpace)
		var b storage.Batch
		b.Delete([]byte("large"))
		must(t, db.Write(t.Context(), &b))

		disk.SetFree(1 << 30)
		time.Sleep(2 * time.Second)
		if db.NearlyFull() || db.Err() != nil {
			t.Fatalf("with space added: nearly full %v, failure %v", db.NearlyFull(), db.Err())
		}
	})
}

type panicking struct{ storage.Engine }

func (panicking) Probe() error { panic("unwritable") }

func TestAPanicInTheEngineIsADiskFailure(t *testing.T) {
	simulated(t, func(t *testing.T, _ *fakedisk.Disk, _ *storage.DB) {
		db := openOn(t, panicking{fakedisk.New().Open()})
		<-db.Done()
		if !strings.Contains(db.Err().Error(), "unwritable") {
			t.Fatal(db.Err())
		}
	})
}
