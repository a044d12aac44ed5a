package storage

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/kvd/kvd/storage/badgerdb"
	"github.com/kvd/kvd/storage/internal/kv"
	"github.com/kvd/kvd/storage/journal"
)

// BadgerConfig says where and how to run Badger.
type BadgerConfig struct {
	// Dir is created if need be. It must be empty or hold an earlier run's data.
	Dir string
	// Log hears Badger's warnings. Nil discards.
	Log *slog.Logger
	// Small trades write speed on large data for less memory and smaller
	// files, as suits test and development clusters. The limits and the format
	// are the same.
	Small bool
}

// OpenBadger opens the engine that keeps rows in a directory, and locks that
// directory until the engine is closed. If a file has been damaged so that a write
// could be lost unnoticed, it fails, names the file, and deletes nothing.
func OpenBadger(cfg BadgerConfig) (Engine, error) {
	if cfg.Dir == "" {
		return nil, errors.New("cannot open the data directory: none was given")
	}
	cfg.Log = orDiscard(cfg.Log)
	dir, err := claimDir(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the data directory %q: %w", cfg.Dir, err)
	}
	j, err := recoverDir(dir, badgerdb.Config(cfg))
	if err != nil {
		return nil, fmt.Errorf("cannot open the data directory %q: %w", cfg.Dir, errors.Join(err, dir.Close()))
	}
	return &diskEngine{j, sync.OnceValue(func() error { return errors.Join(j.Close(), dir.Close()) })}, nil
}

// A diskEngine is a journal that holds its directory's lock.
type diskEngine struct {
	*journal.Journal
	close func() error
}

func (e *diskEngine) Close() error { return e.close() }

func recoverDir(dir *dataDir, cfg badgerdb.Config) (*journal.Journal, error) {
	recovery, err := journal.Inspect(dir)
	if err != nil {
		return nil, err
	}
	version, recorded := recovery.Version()
	upgrading := !recorded && dir.used
	if !recorded && !dir.used {
		if err := recovery.MarkNew(); err != nil {
			return nil, err
		}
	}
	store, err := badgerdb.Open(cfg, badgerdb.Expected{Version: version, Unrecorded: upgrading})
	if err != nil {
		return nil, err
	}
	if err := bringUpToDate(store, recovery, upgrading); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	if upgrading {
		// Closing moves everything to tables, which from here on always show their last version.
		version = store.Version()
		if err := store.Close(); err != nil {
			return nil, err
		}
		store, err = badgerdb.Open(cfg, badgerdb.Expected{Version: version})
		if err != nil {
			return nil, err
		}
	}
	j, err := recovery.Start(store)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	store.StartReclaiming()
	return j, nil
}

// bringUpToDate replays the journal, and stamps the format in Badger itself, where
// a kvd of any version looks for it.
func bringUpToDate(store *badgerdb.Store, recovery *journal.Recovery, upgrading bool) error {
	if err := recovery.Replay(store); err != nil {
		return err
	}
	// The stamp is the first row that a directory ever gets.
	if _, err := store.Get([]byte(formatKey)); upgrading && errors.Is(err, ErrNotFound) {
		return kv.Damaged("MANIFEST, a .mem file or a .journal file", "is damaged or missing: the first writes are lost")
	}
	return checkFormat(store.Get, store.Write)
}
