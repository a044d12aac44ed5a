package datatype

import (
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// The precision of an HLL is the logarithm of its number of registers.
const (
	MinPrecision     = 4
	MaxPrecision     = 16
	DefaultPrecision = 14
)

// A sketch is a HyperLogLog. The libraries for Go either cannot lower a precision, or stop at 10.
//
// It keeps its members' hashes, and counts exactly, for as long as they take less room than its registers would.
type sketch struct {
	// precision is 0 in the sketch of any other kind.
	precision uint8
	// hashes is sorted. It is empty once there are registers.
	hashes    []uint64
	registers []byte
}

func sketchOf(members []string, precision uint8) sketch {
	given := sketch{precision: precision}
	for _, m := range members {
		given.hashes = append(given.hashes, xxhash.Sum64String(m))
	}
	var s sketch
	s.merge(given)
	return s
}

// merge gives the sketch the members of another, and the lower of their precisions. It modifies no slice that it had.
func (s *sketch) merge(t sketch) {
	if t.precision == 0 {
		return
	}
	if s.precision == 0 || t.precision < s.precision {
		s.precision = t.precision
	}
	s.hashes = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.hashes, t.hashes))))
	if len(s.registers)+len(t.registers) == 0 && 8*len(s.hashes) <= 1<<s.precision {
		return
	}
	merged := make([]byte, 1<<s.precision)
	note := func(hash uint64) {
		place, rank := hash>>(64-s.precision), min(bits.LeadingZeros64(hash<<s.precision), 64-int(s.precision))+1
		merged[place] = max(merged[place], byte(rank))
	}
	for _, hash := range s.hashes {
		note(hash)
	}
	for _, registers := range [][]byte{s.registers, t.registers} {
		rest := 64 - bits.TrailingZeros(uint(len(registers)))
		for place, rank := range registers {
			if rank > 0 {
				// A hash that gives this register its rank gives any coarser one its rank too.
				note(uint64(place)<<rest | uint64(1)<<rest>>rank)
			}
		}
	}
	s.hashes, s.registers = nil, merged
}

func (s *sketch) validate(isHLL bool) error {
	switch {
	case !isHLL && s.precision == 0 && len(s.hashes)+len(s.registers) == 0:
		return nil
	case !isHLL || s.precision < MinPrecision || s.precision > MaxPrecision:
	case len(s.registers) == 0 && 8*len(s.hashes) <= 1<<s.precision:
		return nil
	case len(s.registers) == 1<<s.precision && len(s.hashes) == 0 && slices.Max(s.registers) <= 65-s.precision:
		return nil
	}
	return errors.New("its hll is malformed")
}

// estimate uses Ertl's improved estimator (arXiv:1702.01284), which needs no tables. It leaves out
// the correction for saturated registers, which would take about 2⁶⁰ members to matter.
func (s *sketch) estimate() uint64 {
	if len(s.registers) == 0 {
		return uint64(len(s.hashes))
	}
	m, sum, empty := float64(len(s.registers)), 0.0, 0.0
	for _, rank := range s.registers {
		if rank == 0 {
			empty++
		} else {
			sum += math.Ldexp(1, -int(rank))
		}
	}
	// The empty registers weigh m·σ(x), where σ(x) = x + x² + 2x⁴ + 4x⁸ + …
	x := empty / m
	sigma := x
	for weight := 1.0; x > 0 && weight < 1<<60; weight *= 2 {
		x *= x
		sigma += weight * x
	}
	return uint64(min(math.Round(m*m/(2*math.Ln2)/(sum+m*sigma)), math.MaxInt64))
}
