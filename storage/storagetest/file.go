package storagetest

import (
	"bytes"
	"math/rand/v2"
	"slices"
)

// SectorBytes is how much of a file a disk writes whole or not at all.
const SectorBytes = 512

type file struct {
	dir  *Dir
	data []byte
	// unsynced undoes each change since the last sync.
	unsynced []undo
	// rows is the content of a file of the base.
	rows *rows
}

// An undo holds a file's size before a change, and the bytes that were overwritten.
type undo struct {
	size, at int
	old      []byte
}

// remains takes the length and each sector from any version since the last sync, mostly the first or the last.
func (f *file) remains(random *rand.Rand) []byte {
	versions := [][]byte{f.data}
	for _, u := range slices.Backward(f.unsynced) {
		before := make([]byte, u.size)
		copy(before, versions[len(versions)-1])
		copy(before[u.at:], u.old)
		versions = append(versions, before)
	}
	draw := func() []byte {
		return versions[[]int{0, len(versions) - 1, random.IntN(len(versions))}[random.IntN(3)]]
	}
	left := make([]byte, len(draw()))
	for at := 0; at < len(left); at += SectorBytes {
		if from := draw(); at < len(from) {
			copy(left[at:], from[at:min(at+SectorBytes, len(from))])
		}
	}
	return left
}

func (f *file) WriteAt(b []byte, at int64) (int, error) {
	return len(b), f.dir.step(Writing, func() {
		size, end := len(f.data), int(at)+len(b)
		from := min(int(at), size)
		f.unsynced = append(f.unsynced, undo{size, from, bytes.Clone(f.data[from:min(end, size)])})
		f.data = append(f.data, make([]byte, max(0, end-size))...)
		copy(f.data[at:], b)
	})
}

func (f *file) Sync() error { return f.dir.step(Syncing, func() { f.unsynced = nil }) }

func (f *file) Close() error { return nil }
