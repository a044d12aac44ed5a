package service

import "testing"

func TestAResponseStopsAtItsLimitButAlwaysHoldsOneValue(t *testing.T) {
	r := &Request{ticket: ticket{lane: &New(Config{}).admission.lanes[Batch]}}
	b := &batch{request: r}
	if !b.reserve(MaxBatchBytes-1) || !b.reserve(1) || b.reserve(1) {
		t.Error("the limit is not exact")
	}
	b = &batch{request: r}
	if !b.reserve(3*MaxBatchBytes) || b.reserve(1) {
		t.Error("a result over the limit does not come alone")
	}
	if (&batch{request: r}).reserve(MaxBatchBytes) {
		t.Error("a large first result was kept though the node has no room for it")
	}
}
