package api

import "time"

// A Datatype is the kind of a value that merges by itself, or of a field in a map.
type Datatype string

// The data types. GSet and HLL are never fields, and Register and Flag always.
const (
	Counter  Datatype = "counter"
	Set      Datatype = "set"
	GSet     Datatype = "gset"
	HLL      Datatype = "hll"
	Map      Datatype = "map"
	Register Datatype = "register"
	Flag     Datatype = "flag"
)

// An Operation changes the value of a data type, or a field. Its Datatype says which of the rest it may have.
type Operation struct {
	Datatype Datatype `json:"datatype"`
	// Name is that of a field.
	Name      Bytes   `json:"name,omitempty"`
	Increment int64   `json:"increment,omitempty"`
	Add       []Bytes `json:"add,omitempty"`
	Remove    []Bytes `json:"remove,omitempty"`
	// A map first loses RemoveFields, and then has its Fields changed.
	RemoveFields []Field     `json:"remove_fields,omitempty"`
	Fields       []Operation `json:"fields,omitempty"`
	Register     Bytes       `json:"register,omitempty"`
	Flag         bool        `json:"flag,omitempty"`
}

// A Field is a place in a map. Fields of different data types may share a name.
type Field struct {
	Datatype Datatype `json:"datatype"`
	Name     Bytes    `json:"name"`
}

// Size counts the members and fields at all depths, and their bytes. Both are 0 for a nil Operation.
func (o *Operation) Size() (items, bytes int) {
	if o == nil {
		return 0, 0
	}
	items, bytes = len(o.Add)+len(o.Remove)+len(o.RemoveFields)+len(o.Fields), len(o.Name)+len(o.Register)
	for _, members := range [][]Bytes{o.Add, o.Remove} {
		for _, m := range members {
			bytes += len(m)
		}
	}
	for _, f := range o.RemoveFields {
		bytes += len(f.Name)
	}
	for i := range o.Fields {
		n, size := o.Fields[i].Size()
		items, bytes = items+n, bytes+size
	}
	return items, bytes
}

// Data is the value of a data type, or of a field. Its Datatype says which of the rest it has.
type Data struct {
	Datatype Datatype `json:"datatype"`
	// Name is that of a field.
	Name     Bytes   `json:"name,omitempty"`
	Counter  *int64  `json:"counter,omitempty"`
	Members  []Bytes `json:"members,omitzero"`
	Fields   []Data  `json:"fields,omitzero"`
	Estimate *uint64 `json:"estimate,omitempty"`
	Register *Bytes  `json:"register,omitempty"`
	Flag     *bool   `json:"flag,omitempty"`
	// Expires is zero in a field, and in a value that never does.
	Expires time.Time `json:"expires,omitzero"`
}
