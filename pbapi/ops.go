package pbapi

import (
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// fieldKinds lacks the numbers that name no kind, which the service then refuses.
var fieldKinds = map[riakpb.Field_Type]datatype.Kind{
	riakpb.Field_COUNTER: datatype.Counter, riakpb.Field_SET: datatype.Set, riakpb.Field_REGISTER: datatype.Register,
	riakpb.Field_FLAG: datatype.Flag, riakpb.Field_MAP: datatype.Map,
}

func opOf(sent *riakpb.Op) (datatype.Op, error) {
	switch {
	case countTrue(sent.Counter != nil, sent.Set != nil, sent.Map != nil, sent.Hll != nil, sent.Gset != nil) != 1:
		return datatype.Op{}, refuse("an update needs exactly one operation: on a counter, set, map, hll or gset")
	case sent.Counter != nil:
		return datatype.Op{Kind: datatype.Counter, Increment: sent.Counter.GetIncrement()}, nil
	case sent.Set != nil:
		return setOpOf(sent.Set), nil
	case sent.Hll != nil:
		return datatype.Op{Kind: datatype.HLL, Adds: membersOf(sent.Hll.Adds)}, nil
	case sent.Gset != nil:
		return datatype.Op{Kind: datatype.GSet, Adds: membersOf(sent.Gset.Adds)}, nil
	}
	return mapOpOf(sent.Map)
}

func setOpOf(sent *riakpb.SetOp) datatype.Op {
	return datatype.Op{Kind: datatype.Set, Adds: membersOf(sent.Adds), Removes: membersOf(sent.Removes)}
}

func mapOpOf(sent *riakpb.MapOp) (datatype.Op, error) {
	op := datatype.Op{Kind: datatype.Map}
	for _, f := range sent.Removes {
		op.RemoveFields = append(op.RemoveFields, datatype.Field{Name: string(f.Name), Kind: fieldKinds[f.GetType()]})
	}
	for _, update := range sent.Updates {
		fieldOp, err := fieldOpOf(update)
		if err != nil {
			return op, err
		}
		op.Updates = append(op.Updates, datatype.FieldOp{Name: string(update.Field.Name), Op: fieldOp})
	}
	return op, nil
}

func fieldOpOf(sent *riakpb.FieldUpdate) (datatype.Op, error) {
	kind := fieldKinds[sent.Field.GetType()]
	// Riak's .NET client sends ENABLE with every field, whatever its type.
	hasFlag := sent.Flag != nil && (kind == datatype.Flag || *sent.Flag != riakpb.FieldUpdate_ENABLE)
	switch {
	case countTrue(sent.Counter != nil, sent.Set != nil, sent.Register != nil, hasFlag, sent.Map != nil) != 1:
	case kind == datatype.Counter && sent.Counter != nil:
		return datatype.Op{Kind: kind, Increment: sent.Counter.GetIncrement()}, nil
	case kind == datatype.Set && sent.Set != nil:
		return setOpOf(sent.Set), nil
	case kind == datatype.Register && sent.Register != nil:
		return datatype.Op{Kind: kind, Register: string(sent.Register)}, nil
	case kind == datatype.Flag && sent.Flag != nil && (*sent.Flag == riakpb.FieldUpdate_ENABLE || *sent.Flag == riakpb.FieldUpdate_DISABLE):
		return datatype.Op{Kind: kind, Flag: *sent.Flag == riakpb.FieldUpdate_ENABLE}, nil
	case kind == datatype.Map && sent.Map != nil:
		return mapOpOf(sent.Map)
	}
	return datatype.Op{}, refuse("the field %.40q needs exactly one operation, which suits its type", sent.Field.Name)
}

func membersOf(sent [][]byte) []string {
	members := make([]string, len(sent))
	for i, member := range sent {
		members[i] = string(member)
	}
	return members
}

func countTrue(all ...bool) (count int) {
	for _, one := range all {
		if one {
			count++
		}
	}
	return count
}
