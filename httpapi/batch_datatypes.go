package httpapi

import (
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object/datatype"
)

// importKind gives an unknown name no kind, which the service refuses.
func importKind(name api.Datatype) datatype.Kind {
	kind, _ := datatype.ParseKind(string(name))
	return kind
}

func importOperation(in *api.Operation) datatype.Op {
	op := datatype.Op{
		Kind: importKind(in.Datatype), Increment: in.Increment, Adds: convertAll[string](in.Add), Removes: convertAll[string](in.Remove),
		Register: string(in.Register), Flag: in.Flag,
	}
	for _, f := range in.RemoveFields {
		op.RemoveFields = append(op.RemoveFields, datatype.Field{Name: string(f.Name), Kind: importKind(f.Datatype)})
	}
	for i, f := range in.Fields {
		op.Updates = append(op.Updates, datatype.FieldOp{Name: string(f.Name), Op: importOperation(&in.Fields[i])})
	}
	return op
}

func exportData(v datatype.Value) api.Data {
	out := api.Data{Datatype: api.Datatype(v.Kind.String())}
	switch v.Kind {
	case datatype.Counter:
		out.Counter = new(v.Counter)
	case datatype.HLL:
		out.Estimate = new(v.Estimate)
	case datatype.Register:
		out.Register = new(api.Bytes(v.Register))
	case datatype.Flag:
		out.Flag = new(v.Flag)
	case datatype.Map:
		out.Fields = make([]api.Data, len(v.Fields))
		for i, f := range v.Fields {
			out.Fields[i] = exportData(f.Value)
			out.Fields[i].Name = api.Bytes(f.Name)
		}
	default:
		out.Members = convertAll[api.Bytes](v.Members)
	}
	return out
}

// convertAll never returns nil.
func convertAll[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}
