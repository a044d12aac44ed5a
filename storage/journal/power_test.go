package journal

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd/storage/internal/kv"
	"github.com/kvd/kvd/storage/storagetest"
)

// A machine runs a journal on a fake directory, and knows what it may hold.
type machine struct {
	t      *testing.T
	name   string
	random *rand.Rand
	dir    *storagetest.Dir
	writes int
	// outcomes are the rows as acknowledged, and as the write in progress would leave them.
	outcomes []map[string]string
}

// run starts the journal and works until the steps run out. It reports whether they did.
func (m *machine) run(steps int) (stopped bool) {
	m.dir.Boot(func(storagetest.Step) bool { steps--; return steps < 0 })
	j, err := m.start()
	if errors.Is(err, storagetest.ErrStopped) {
		return true
	} else if err != nil {
		m.t.Fatalf("%s: an honest disk is refused: %v", m.name, err)
	}
	for _, action := range "wwcwwrwdwdwrwrw" {
		switch action {
		case 'w':
			j.free.Store(journalFreeBytes)
			err = m.write(j)
		case 'd':
			j.free.Store(0) // which sends the write straight to the base
			err = m.write(j)
		case 'r':
			j.rotate() // the next write races the checkpoint
		case 'c':
			j.drain()
		}
		if err != nil {
			break
		}
	}
	must(m.t, j.Close())
	return m.dir.Stopped()
}

func (m *machine) start() (*Journal, error) {
	r, err := Inspect(m.dir)
	if err != nil {
		return nil, err
	}
	base := m.dir.OpenBase()
	if version, _ := r.Version(); base.Version() < version {
		return nil, fmt.Errorf("the base has version %d, and should have %d", base.Version(), version)
	}
	if err := r.Replay(base); err != nil {
		return nil, err
	}
	j, err := r.startStill(base)
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	must(m.t, j.Scan(nil, nil, func(key, value []byte) bool { found[string(key)] = string(value); return true }))
	if !slices.ContainsFunc(m.outcomes, func(rows map[string]string) bool { return maps.Equal(rows, found) }) {
		m.t.Fatalf("%s: a write is lost or torn: got %.6q, want one of %.6q", m.name, found, m.outcomes)
	}
	m.outcomes = []map[string]string{found}
	return j, nil
}

// write changes two of four keys.
func (m *machine) write(j *Journal) error {
	m.writes++
	var ops []kv.Op
	for _, key := range m.random.Perm(4)[:2] {
		op := kv.Op{Key: fmt.Append(nil, key), Delete: len(ops) > 0 && m.random.IntN(4) == 0}
		if !op.Delete {
			op.Value = fmt.Append(nil, m.writes, strings.Repeat(".", m.random.IntN(2*storagetest.SectorBytes)))
		}
		ops = append(ops, op)
	}
	after := maps.Clone(m.outcomes[0])
	for _, op := range ops {
		if after[string(op.Key)] = string(op.Value); op.Delete {
			delete(after, string(op.Key))
		}
	}
	m.outcomes = append(m.outcomes, after)
	err := j.Write(ops)
	if err == nil {
		m.outcomes = m.outcomes[1:]
	}
	return err
}

// The machine stops at each step in turn, by a power cut or by the death of its process.
// Its power is then cut during or soon after the recovery, and it must still hold every
// acknowledged write, and the unacknowledged one whole or not at all.
func TestAPowerCutAtAnyStepLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	const seeds, recoverySteps = 12, 16
	for steps, stopped := 0, true; stopped; steps++ {
		for seed := range uint64(seeds) {
			m := &machine{
				t: t, name: fmt.Sprintf("%d steps, seed %d", steps, seed), random: rand.New(rand.NewPCG(uint64(steps), seed)),
				dir: storagetest.NewDir(), outcomes: []map[string]string{{}},
			}
			if stopped = m.run(steps); seed%3 == 0 {
				m.dir.CutPower(m.random)
			}
			m.run(m.random.IntN(recoverySteps))
			m.dir.CutPower(m.random)
			m.run(recoverySteps)
		}
	}
}

func TestAJournalThatHasLostAnAcknowledgedWriteIsRefused(t *testing.T) {
	path := t.TempDir()
	j := stillJournal(t, path)
	must(t, j.Write(rows("a", 1, []byte("first"))))
	must(t, j.Write(rows("b", 1, []byte("last"))))
	name, end := fileName(j.number), int(j.file.end)
	crash(t, j)
	onDisk := openDir(t, path)
	whole, err := onDisk.ReadFile(name)
	must(t, err)
	recorded, err := onDisk.ReadFile(ProgressFile)
	must(t, err)

	dir := storagetest.NewDir()
	dir.Put(ProgressFile, recorded)
	_, err = Inspect(dir)
	wantError(t, err, name+" is missing")
	for at := range end {
		flipped, zeroed := slices.Clone(whole[:2*end]), slices.Clone(whole[:2*end])
		flipped[at] ^= 1
		clear(zeroed[at:])
		for _, harmed := range [][]byte{whole[:at], flipped, zeroed} {
			dir.Put(name, harmed)
			if _, err = Inspect(dir); !slices.Equal(harmed, whole[:2*end]) {
				wantError(t, err, name+" is damaged")
			}
		}
	}
}
