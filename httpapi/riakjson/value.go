package riakjson

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object/datatype"
)

// AppendValue appends a value's JSON. It fails if the name of a field is not UTF-8.
func AppendValue(b []byte, v datatype.Value) ([]byte, error) {
	switch v.Kind {
	case datatype.Counter:
		return strconv.AppendInt(b, v.Counter, 10), nil
	case datatype.HLL:
		return strconv.AppendUint(b, v.Estimate, 10), nil
	case datatype.Flag:
		return strconv.AppendBool(b, v.Flag), nil
	case datatype.Register:
		return appendBytes(b, v.Register), nil
	case datatype.Map:
		return appendFields(b, v.Fields)
	}
	b = append(b, '[')
	for i, member := range v.Members {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendBytes(b, member)
	}
	return append(b, ']'), nil
}

func appendBytes(b []byte, s string) []byte {
	if quoted, err := jsontext.AppendQuote(b, s); err == nil {
		return quoted
	}
	wrapped, _ := api.Bytes(s).MarshalJSON() // base64 cannot fail
	return append(b, wrapped...)
}

func appendFields(b []byte, fields []datatype.FieldValue) (_ []byte, err error) {
	b = append(b, '{')
	for i, f := range fields {
		if !utf8.ValidString(f.Name) {
			return nil, fmt.Errorf("the name of the field %.100q is not UTF-8, so no JSON object can hold it; fetch the map in a batch", f.Name)
		}
		if i > 0 {
			b = append(b, ',')
		}
		b, err = AppendValue(append(appendBytes(b, f.Name+"_"+f.Kind.String()), ':'), f.Value)
		if err != nil {
			return nil, err
		}
	}
	return append(b, '}'), nil
}

// ParseValue reverses AppendValue, but leaves members and fields in the order in which they come.
func ParseValue(document []byte, kind datatype.Kind) (datatype.Value, error) {
	r := &reader{in: jsontext.NewDecoder(bytes.NewBuffer(document))}
	return r.value(kind)
}

func (r *reader) value(kind datatype.Kind) (v datatype.Value, err error) {
	v.Kind = kind
	switch kind {
	case datatype.Counter:
		v.Counter, err = r.integer()
	case datatype.HLL:
		var estimate int64
		estimate, err = r.integer()
		v.Estimate = uint64(estimate)
	case datatype.Register:
		v.Register, err = r.bytes()
	case datatype.Flag:
		v.Flag, err = r.flag()
	case datatype.Map:
		err = r.object(func(name string) error {
			f, err := parseField(name)
			if err != nil {
				return err
			}
			value, err := r.value(f.Kind)
			v.Fields = append(v.Fields, datatype.FieldValue{Name: f.Name, Value: value})
			return err
		})
	default:
		v.Members, err = r.appendMembers(nil, true)
	}
	return v, err
}

func (r *reader) flag() (bool, error) {
	token, err := r.in.ReadToken()
	if err == nil && token.Kind() != 't' && token.Kind() != 'f' {
		err = errors.New("a flag must be true or false")
	}
	return token.Kind() == 't', err
}
