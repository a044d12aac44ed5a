package service

import "testing"

func TestAResponseStopsAtItsLimitButAlwaysHoldsOneValue(t *testing.T) {
	r, err := New(Config{}).Admit(t.Context(), Trusted, Admin)
	if err != nil {
		t.Fatal(err)
	}
	b := &batch{request: r}
	if !b.reserve(MaxBatchBytes-1) || !b.reserve(1) || b.reserve(1) {
		t.Error("the limit is not exact")
	}
	b = &batch{request: r}
	if !b.reserve(3*MaxBatchBytes) || b.reserve(1) {
		t.Error("a result over the limit does not come alone")
	}
}
