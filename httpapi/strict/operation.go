package strict

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
)

// maxNesting stops the recursion. It is well past the depth that the service takes, and refuses by a clearer sentence.
const maxNesting = 64

func readOperation(in *jsontext.Decoder, o *api.Operation) error {
	if err := new(contentReader).readOperation(in, o, 0); err != nil {
		return err
	}
	if o.Name != "" {
		return errors.New(`only a field has a "name"`)
	}
	return nil
}

func (r *contentReader) readOperation(in *jsontext.Decoder, o *api.Operation, depth int) error {
	if depth > maxNesting {
		return errors.New("maps are nested too deep")
	}
	type plain api.Operation
	given := struct {
		*plain
		Add          field `json:"add"`
		Remove       field `json:"remove"`
		RemoveFields field `json:"remove_fields"`
		Fields       field `json:"fields"`
	}{
		plain:        (*plain)(o),
		Add:          func(in *jsontext.Decoder) error { return readListBy(r, in, &o.Add, readMember) },
		Remove:       func(in *jsontext.Decoder) error { return readListBy(r, in, &o.Remove, readMember) },
		RemoveFields: func(in *jsontext.Decoder) error { return readList(r, in, &o.RemoveFields) },
		Fields: func(in *jsontext.Decoder) error {
			return readListBy(r, in, &o.Fields, func(in *jsontext.Decoder, f *api.Operation) error { return r.readOperation(in, f, depth+1) })
		},
	}
	if err := json.UnmarshalDecode(in, &given); err != nil {
		return err
	}
	return checkOperation(o)
}

func readMember(in *jsontext.Decoder, member *api.Bytes) error {
	if in.PeekKind() == 'n' {
		return errors.New(`a member is null; write an empty one as ""`)
	}
	return json.UnmarshalDecode(in, member)
}

// operands has the fields that an operation on each data type may have.
var operands = map[api.Datatype][]string{
	api.Counter: {"increment"}, api.Set: {"add", "remove"}, api.GSet: {"add"}, api.HLL: {"add"},
	api.Map: {"remove_fields", "fields"}, api.Register: {"register"}, api.Flag: {"flag"},
}

// checkOperation refuses a field that would have no effect.
func checkOperation(o *api.Operation) error {
	allowed, known := operands[o.Datatype]
	if !known {
		return fmt.Errorf(`"datatype" is %.40q; it must be counter, set, gset, hll, map, register or flag`, o.Datatype)
	}
	for name, given := range map[string]bool{
		"increment": o.Increment != 0, "add": o.Add != nil, "remove": o.Remove != nil, "remove_fields": o.RemoveFields != nil,
		"fields": o.Fields != nil, "register": o.Register != "", "flag": o.Flag,
	} {
		if given && !slices.Contains(allowed, name) {
			return fmt.Errorf("an operation on a %s takes %q, not %q", o.Datatype, allowed, name)
		}
	}
	return nil
}
