package storage

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kvd/kvd/storage/internal/kv"
)

func TestADirectoryTakesOneEngineAtATime(t *testing.T) {
	dir := t.TempDir()
	first := engineIn(t, dir)
	_, err := OpenBadger(smallIn(dir))
	wantError(t, err, "in use by another kvd")
	must(t, first.Write(rows("k", 1, []byte("v"))))
	must(t, first.Close())
	if n := count(t, engineIn(t, dir), "k"); n != 1 {
		t.Fatalf("%d rows after the refusal, want 1", n)
	}
}

func TestADirectoryOfOtherFilesIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "thesis.mem"), nil, 0o600))
	_, err := OpenBadger(smallIn(dir))
	wantError(t, err, "not kvd's")
	onlyFile(t, dir, "*")
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir, key := t.TempDir(), []byte(formatKey)
	e := engineIn(t, dir)
	must(t, e.Write([]Op{{Key: key, Value: kv.Seal(nil, key, binary.AppendUvarint(nil, formatVersion+1))}}))
	_, err := Open(Config{Engine: e})
	wantError(t, err, "run the newer kvd")
	_, err = OpenBadger(smallIn(dir)) // the refusal has unlocked it
	wantError(t, err, "run the newer kvd")
}

func TestEveryNewDirectoryIsSyncedInItsParent(t *testing.T) {
	root := t.TempDir()
	var synced []string
	must(t, makeDir(filepath.Join(root, "a", "b"), func(path string) error {
		entries, err := os.ReadDir(path)
		if len(entries) == 1 {
			synced = append(synced, filepath.Join(path, entries[0].Name()))
		}
		return err
	}))
	if want := []string{filepath.Join(root, "a"), filepath.Join(root, "a", "b")}; !slices.Equal(synced, want) {
		t.Errorf("a power cut would leave %q, want %q", synced, want)
	}
}

func TestAFirstStartThatWasCutShortIsFinishedByTheNext(t *testing.T) {
	for _, left := range [][]string{{"PROGRESS"}, {"PROGRESS", "KVD"}, {"PROGRESS", "KVD", "PROGRESS.new"}} {
		dir := t.TempDir()
		for _, name := range left {
			must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		}
		must(t, engineIn(t, dir).Write(rows("k", 1, []byte("v"))))
	}
}

func TestALargeValueThatIsLostIsCorruptUntilItIsWrittenAgain(t *testing.T) {
	dir, value := t.TempDir(), noise(kv.LargeRecordBytes)
	db := openOn(t, engineIn(t, dir))
	must(t, db.Write(t.Context(), setting("k", value)))
	must(t, db.Close())
	must(t, os.Truncate(onlyFile(t, dir, "*.vlog"), 100))

	db = openOn(t, engineIn(t, dir))
	_, err := db.Get([]byte("k"))
	if wantError(t, err, "000001.vlog is damaged"); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("got %v", err)
	}
	must(t, db.Write(t.Context(), setting("k", value)))
	_, err = db.Get([]byte("k"))
	must(t, err)
}
