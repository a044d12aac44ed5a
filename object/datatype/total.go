package datatype

import (
	"math"
	"math/bits"
)

// A total is a sum of increments. It has 128 bits, so that concurrent ones cannot make it wrap around.
type total struct {
	high int64
	low  uint64
}

func totalFrom(n int64) total { return total{n >> 63, uint64(n)} }

func (t total) plus(u total) total {
	low, carry := bits.Add64(t.low, u.low, 0)
	return total{t.high + u.high + int64(carry), low}
}

// clamped returns the nearest int64.
func (t total) clamped() int64 {
	switch {
	case t == totalFrom(int64(t.low)):
		return int64(t.low)
	case t.high < 0:
		return math.MinInt64
	}
	return math.MaxInt64
}

// excess returns about how far the total is from clamped.
func (t total) excess() float64 {
	if t.high < 0 {
		t = total{^t.high, ^t.low} // -t-1 is as far above the greatest int64 as t is below the least
	}
	if t.clamped() < math.MaxInt64 {
		return 0
	}
	t = t.plus(totalFrom(-math.MaxInt64))
	return math.Ldexp(float64(t.high), 64) + float64(t.low)
}
