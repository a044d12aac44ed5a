package pbapi

import (
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/pbapi/riakpb"
)

var valueTypes = map[datatype.Kind]riakpb.FetchResponse_Type{
	datatype.Counter: riakpb.FetchResponse_COUNTER, datatype.Set: riakpb.FetchResponse_SET, datatype.Map: riakpb.FetchResponse_MAP,
	datatype.HLL: riakpb.FetchResponse_HLL, datatype.GSet: riakpb.FetchResponse_GSET,
}

// describeValue returns an empty message for a value that has no kind.
func describeValue(v datatype.Value) *riakpb.Value {
	switch v.Kind {
	case datatype.Counter:
		return &riakpb.Value{Counter: new(v.Counter)}
	case datatype.Set:
		return &riakpb.Value{Set: describeMembers(v.Members)}
	case datatype.Map:
		return &riakpb.Value{Map: describeFields(v.Fields)}
	case datatype.HLL:
		return &riakpb.Value{Hll: new(v.Estimate)}
	case datatype.GSet:
		return &riakpb.Value{Gset: describeMembers(v.Members)}
	}
	return &riakpb.Value{}
}

func describeFields(fields []datatype.FieldValue) []*riakpb.Entry {
	entries := make([]*riakpb.Entry, len(fields))
	for i, f := range fields {
		e := &riakpb.Entry{Field: &riakpb.Field{Name: []byte(f.Name)}}
		switch f.Kind {
		case datatype.Counter:
			e.Field.Type, e.Counter = riakpb.Field_COUNTER.Enum(), new(f.Counter)
		case datatype.Set:
			e.Field.Type, e.Set = riakpb.Field_SET.Enum(), describeMembers(f.Members)
		case datatype.Register:
			e.Field.Type, e.Register = riakpb.Field_REGISTER.Enum(), []byte(f.Register)
		case datatype.Flag:
			e.Field.Type, e.Flag = riakpb.Field_FLAG.Enum(), new(f.Flag)
		case datatype.Map:
			e.Field.Type, e.Map = riakpb.Field_MAP.Enum(), describeFields(f.Fields)
		}
		entries[i] = e
	}
	return entries
}

func describeMembers(members []string) [][]byte {
	described := make([][]byte, len(members))
	for i, member := range members {
		described[i] = []byte(member)
	}
	return described
}
