package httpapi

import (
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object"
)

// ImportExact returns the service's form of an exact type and metadata; nil for nil.
func ImportExact(in *api.Exact) *object.Exact {
	if in == nil {
		return nil
	}
	out := &object.Exact{ContentType: string(in.ContentType), Charset: string(in.Charset)}
	for _, p := range in.Meta {
		out.Meta = append(out.Meta, object.Pair{Name: string(p.Name), Value: string(p.Value)})
	}
	return out
}

// ExportExact reverses ImportExact.
func ExportExact(in *object.Exact) *api.Exact {
	if in == nil {
		return nil
	}
	out := &api.Exact{ContentType: api.Bytes(in.ContentType), Charset: api.Bytes(in.Charset)}
	for _, p := range in.Meta {
		out.Meta = append(out.Meta, api.Pair{Name: api.Bytes(p.Name), Value: api.Bytes(p.Value)})
	}
	return out
}
