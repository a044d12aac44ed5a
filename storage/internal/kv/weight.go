package kv

// What one transaction holds. The limits are the same on every engine, so a
// batch that passes in a simulation passes on Badger.
const (
	MaxKeyBytes   = 64_000
	MaxBatchOps   = 25_000
	MaxBatchBytes = 600 << 20
	// MaxTableBytes bounds the keys, the records shorter than LargeRecordBytes,
	// and opOverheadBytes for each op. Larger records go to a log instead.
	MaxTableBytes    = 2400 << 10
	LargeRecordBytes = 2 << 10
	// WitnessKeyBytes is the length of the second key that Badger is given for a
	// delete or a large record.
	WitnessKeyBytes = 17

	opOverheadBytes = 26
)

// Weight is what some ops take of each limit.
type Weight struct {
	Ops, Bytes, Table, Values int64
}

// Weigh returns the weight of one op.
func Weigh(op Op) Weight {
	key, value := int64(len(op.Key)+opOverheadBytes), int64(len(op.Value))
	w := Weight{Ops: 1, Bytes: key + value, Table: key, Values: value}
	if value < LargeRecordBytes {
		w.Table += value
	}
	if op.Delete || value >= LargeRecordBytes {
		const witness = WitnessKeyBytes + opOverheadBytes
		w = w.Plus(Weight{Ops: 1, Bytes: witness, Table: witness})
	}
	return w
}

// WeighAll returns the weight of the ops together.
func WeighAll(ops []Op) (total Weight) {
	for _, op := range ops {
		total = total.Plus(Weigh(op))
	}
	return total
}

// Plus returns the sum of two weights.
func (w Weight) Plus(o Weight) Weight {
	return Weight{w.Ops + o.Ops, w.Bytes + o.Bytes, w.Table + o.Table, w.Values + o.Values}
}

// Fits reports whether one transaction can hold so much.
func (w Weight) Fits() bool {
	return w.Ops <= MaxBatchOps && w.Bytes <= MaxBatchBytes && w.Table <= MaxTableBytes
}
