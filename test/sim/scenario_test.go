package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
)

// A fault is one kind of trouble. Each seed enables about half of them: with all
// at once little succeeds, and one fault hides the harm of another.
type fault string

const (
	delay       fault = "delay"
	loss        fault = "loss"
	duplication fault = "duplication"
	reordering  fault = "reordering"
	partitions  fault = "partitions"
	slowDisks   fault = "slow-disks"
	crashes     fault = "crashes"
	powerCuts   fault = "power-cuts"
	wipes       fault = "wipes"
	corruption  fault = "corruption"
	oldCopies   fault = "old-copies"
	clones      fault = "clones"
	falseStarts fault = "false-starts"
	blunders    fault = "blunders"
	jams        fault = "jams"
	lostRows    fault = "lost-rows"
	oddStates   fault = "odd-states"
	newLevels   fault = "new-levels"
	largeValues fault = "large-values"
	skew        fault = "skew"
	jumps       fault = "jumps"
	joins       fault = "joins"
	leaves      fault = "leaves"
	removals    fault = "removals"
	cancels     fault = "cancels"
	sweeps      fault = "sweeps"
	modeChanges fault = "mode-changes"
	newBuckets  fault = "new-buckets"
	retries     fault = "retries"
	lowQuorums  fault = "low-quorums"
	conditions  fault = "conditions"
	overtaking  fault = "overtaking"
	cuedCrashes fault = "cued-crashes"
	relapses    fault = "relapses"
	strandings  fault = "strandings"
	counters    fault = "counters"
	sets        fault = "sets"
	batches     fault = "batches"
	feeds       fault = "feeds"
	drops       fault = "drops"
	mirrors     fault = "mirrors"
)

// odds holds each fault's chance of being enabled. Those that void a promise are rarer.
var odds = []struct {
	fault  fault
	chance float64
}{
	{delay, 0.7}, {loss, 0.5}, {duplication, 0.4}, {reordering, 0.7}, {partitions, 0.5}, {slowDisks, 0.4},
	{crashes, 0.5}, {wipes, 0.2}, {corruption, 0.15}, {skew, 0.2}, {jumps, 0.15},
	{joins, 0.6}, {leaves, 0.5}, {removals, 0.2}, {cancels, 0.3},
	{sweeps, 0.6}, {modeChanges, 0.3}, {retries, 0.6}, {lowQuorums, 0.3},
	{oldCopies, 0.25}, {clones, 0.2}, {newBuckets, 0.3}, {conditions, 0.6},
	{powerCuts, 0.35}, {falseStarts, 0.06}, {lostRows, 0.15}, {oddStates, 0.1}, {newLevels, 0.1}, {largeValues, 0.05},
	{blunders, 0.12}, {jams, 0.06},
	{overtaking, 0.15}, {cuedCrashes, 0.1}, {strandings, 0.05},
}

const (
	// maxSkew is how far a skewed clock is off, and nearJump a step that peers must confirm but then accept.
	maxSkew  = time.Second
	nearJump = 7 * time.Second
	// copyLength leaves time for a copy of a disk to grow old, and then to start alone.
	copyLength = 7 * time.Second
	// requests is about how many the clients would make if none were slow.
	requests = 400

	siblingBucket  = "siblings"
	changingBucket = "changing"
)

// A scenario is what a seed fixes before the run.
type scenario struct {
	seed              uint64
	theme             theme
	faults            []fault
	nodes, partitions int
	clients           int
	// length is how long the faults go on, and timeout each request's.
	length, timeout time.Duration
	// audited is off for large clusters, whose messages are too many to keep.
	audited bool
}

func newScenario(seed uint64) scenario {
	d := newDice(seed, 0)
	s := scenario{
		seed: seed, audited: true, nodes: oneOf(d, 3, 4, 4, 5), partitions: oneOf(d, 1, 2, 4), clients: oneOf(d, 3, 5, 8),
		length: oneOf[time.Duration](d, 2, 4, 4, 12) * time.Second, timeout: oneOf[time.Duration](d, 200, 700, 1500) * time.Millisecond,
	}
	for _, o := range odds {
		if d.chance(o.chance) {
			s.faults = append(s.faults, o.fault)
		}
	}
	s.chooseTheme()
	if newDice(seed, 20).chance(0.3) {
		s.faults = append(s.faults, counters)
	}
	if newDice(seed, 21).chance(0.3) {
		s.faults = append(s.faults, sets)
	}
	if newDice(seed, 22).chance(0.4) {
		s.faults = append(s.faults, batches)
	}
	if newDice(seed, 30).chance(0.4) {
		s.faults = append(s.faults, feeds)
		if newDice(seed, 50).chance(0.5) {
			s.faults = append(s.faults, mirrors)
		}
	}
	if newDice(seed, 40).chance(0.3) {
		s.faults = append(s.faults, drops)
	}
	if s.has(oldCopies) {
		s.length = max(s.length, copyLength)
		if d.chance(0.6) {
			// A cut that heals, or a joiner, would soon bring it a witness.
			s.faults = slices.DeleteFunc(s.faults, func(f fault) bool { return f == partitions || f == joins })
		}
	}
	s.chooseAimedFaults()
	return s
}

func (s scenario) has(f fault) bool { return slices.Contains(s.faults, f) }

func (s scenario) String() string {
	return fmt.Sprintf("seed %d: %d nodes, %d partitions, %d clients, %s, timeout %s, theme %q, %v",
		s.seed, s.nodes, s.partitions, s.clients, s.length, s.timeout, s.theme.name, s.faults)
}

// usesPB needs retries, without which the retry window is too short for a node's own repeats.
func (s scenario) usesPB() bool { return s.has(counters) && s.has(retries) }

func (s scenario) retryFor() time.Duration { return 2 * s.timeout }

// retryWindow is as short as the clients and clocks allow, so that receipts and tombstones go during the run.
func (s scenario) retryWindow() time.Duration {
	if !s.has(retries) {
		return time.Millisecond
	}
	window := s.retryFor() + s.timeout
	if s.has(skew) {
		window += 2 * maxSkew
	}
	if s.has(jumps) {
		window += 2 * nearJump
	}
	return window
}

func (s scenario) sweepInterval() time.Duration {
	if s.has(sweeps) {
		return s.length / 16
	}
	return s.length
}

// workload leaves out only how to reach the nodes.
func (s scenario) workload() workload.Config {
	cfg := workload.Config{
		Seed: s.seed, Clients: s.clients, Mix: workload.WithQueries, Indexed: true, Timeout: s.timeout,
		Pause:   s.length * time.Duration(s.clients) / requests,
		Quorums: []workload.Quorum{workload.Default, workload.Default, workload.Sloppy, workload.Sloppy, workload.Strict},
	}
	if s.has(retries) {
		cfg.Keyed, cfg.RetryFor = 0.6, s.retryFor()
	}
	if s.has(echoes) {
		cfg.Echoed = 0.7
	}
	if s.has(conditions) {
		// In some runs nearly all writes have conditions, and in others they mostly race with plain ones.
		cfg.Mix = slices.Concat(cfg.Mix, slices.Repeat(workload.Conditional, oneOf(newDice(s.seed, 3), 1, 2, 8)))
	}
	if s.has(counters) {
		cfg.Counting, cfg.Bursts = s.clients, 0.15
	}
	if s.has(sets) {
		cfg.Collecting = s.clients
	}
	if s.has(lowQuorums) {
		cfg.Quorums = append(cfg.Quorums, workload.One, workload.One, workload.All)
	}
	if s.has(batches) {
		cfg.Batched, cfg.Mix = 0.5, slices.Concat(cfg.Mix, []workload.Action{workload.OverwriteSeveral, workload.OverwriteSeveral})
	}
	s.theme.shape(&cfg)
	buckets := [][]workload.Target{workload.Targets("registers", history.Register, 3), workload.Targets(siblingBucket, history.Siblings, 3)}
	if s.has(modeChanges) {
		buckets = append(buckets, workload.Targets(changingBucket, history.Changing, 3))
	}
	if s.has(feeds) {
		s.follow(&cfg, buckets)
	}
	// One key of each bucket is contended. The others rest long enough to be forgotten.
	for _, keys := range buckets {
		cfg.Targets = slices.Concat(cfg.Targets, keys, slices.Repeat(keys[:1], 5))
	}
	return cfg
}

// dice is a random stream that goroutines may share.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed, stream uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, ^stream))} }

func (d *dice) float() float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.Float64()
}

// Uint64 makes the dice a rand.Source.
func (d *dice) Uint64() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.Uint64()
}

func (d *dice) chance(p float64) bool { return d.float() < p }

func (d *dice) upTo(most time.Duration) time.Duration {
	return time.Duration(d.float() * float64(most))
}

// mostlyShort returns up to most, and half the time less than an eighth of that.
func (d *dice) mostlyShort(most time.Duration) time.Duration {
	x := d.float()
	return time.Duration(x * x * x * float64(most))
}

func oneOf[T any](d *dice, choices ...T) T { return choices[int(d.float()*float64(len(choices)))] }
