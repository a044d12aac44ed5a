package badgerdb

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/kvd/kvd/storage/internal/kv"
)

const (
	// A transaction may take 15% of minMemtableBytes, which must cover
	// kv.MaxTableBytes and kv.MaxBatchOps.
	minMemtableBytes = 16 << 20
	maxMemtableBytes = 20 << 20
	// A table made of a larger memtable would need a buffer of 56 MiB rather than 24.
	usualMemtableBytes = 18 << 20
	// levelRatio is how many times larger each level is than the one above.
	levelRatio = 10
	// valueLogBytes must cover kv.MaxBatchBytes. Badger maps a sparse file of
	// twice this, and moves the mapping under its readers if a write overruns it.
	valueLogBytes = 640 << 20
)

func badgerOptions(cfg Config) badger.Options {
	opt := badger.DefaultOptions(cfg.Dir)
	opt.SyncWrites = true
	opt.DetectConflicts = false
	opt.MetricsEnabled = false // they are global
	// Plain tables are read straight from the page cache, with no cache on the heap.
	opt.Compression = options.None
	opt.BlockCacheSize = 0
	// Badger's own goroutines then stop at a damaged block or value, and do not parse it.
	opt.ChecksumVerificationMode = options.OnBlockRead
	opt.VerifyValueChecksum = true
	opt.MemTableSize = memtableSize(cfg)
	opt.ValueThreshold = kv.LargeRecordBytes
	opt.ValueLogFileSize = valueLogBytes
	opt.NumCompactors = 2
	opt.NumLevelZeroTablesStall = maxBacklogTables * 3 / 2
	opt.LevelSizeMultiplier = levelRatio
	opt.TableSizeMultiplier = 1

	opt.NumMemtables = 2
	opt.NumLevelZeroTables = 3
	// A compaction can rest only between tables, and each of its buffers takes twice this.
	opt.BaseTableSize = 4 << 20
	opt.BaseLevelSize = 32 << 20
	opt.ValueLogMaxEntries = 4096
	if cfg.Small {
		opt.NumMemtables = 1
		opt.NumLevelZeroTables = 2
		opt.BaseTableSize = 2 << 20
		opt.BaseLevelSize = 16 << 20
		opt.ValueLogMaxEntries = 1024
	}
	return opt
}

// memtableSize differs from node to node. Replicas take the same writes, so with one
// size they would all write a table at once, and no quorum could go round the slow one.
func memtableSize(cfg Config) int64 {
	// Badger replays what a crash left into a memtable of the new size, and dies if it does not fit.
	entries, err := os.ReadDir(cfg.Dir)
	if err != nil || slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == memtableLogs.ext }) {
		return maxMemtableBytes
	}
	if cfg.Small {
		return minMemtableBytes
	}
	return minMemtableBytes + rand.Int64N(usualMemtableBytes-minMemtableBytes)
}
