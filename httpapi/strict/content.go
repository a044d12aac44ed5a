package strict

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
)

// ErrTooManyItems says that contents have more than api.MaxBatchItems.
var ErrTooManyItems = fmt.Errorf("the batch has more than the limit of %d metadata entries, indexes, terms and links, or members and fields", api.MaxBatchItems)

// A contentReader counts the items of a content or an operation as it decodes them, and stops at the limit.
// An item can be as short as four bytes, and costs far more than that to decode.
type contentReader struct {
	content *api.Content
	items   int
}

// A field is decoded by a function.
type field func(*jsontext.Decoder) error

func (f field) UnmarshalJSONFrom(in *jsontext.Decoder) error { return f(in) }

func readContent(in *jsontext.Decoder, c *api.Content) error {
	type plain api.Content
	r := contentReader{content: c}
	given := struct {
		*plain
		Value   *api.Bytes `json:"value"` // only a null makes it nil
		Meta    field      `json:"meta"`
		Indexes field      `json:"indexes"`
		Links   field      `json:"links"`
		Exact   field      `json:"exact"`
	}{(*plain)(c), &c.Value, r.readMeta, r.readIndexes, r.readLinks, r.readExact}
	if err := json.UnmarshalDecode(in, &given); err != nil {
		return err
	}
	if given.Value == nil {
		return errors.New(`the "value" is null; write an empty one as ""`)
	}
	return cmp.Or(api.CheckNames(c.Meta), api.CheckNames(c.Indexes))
}

func (r *contentReader) readMeta(in *jsontext.Decoder) error {
	return readObject(r, in, &r.content.Meta, func(name string, value *api.Bytes) error {
		if in.PeekKind() == 'n' {
			return fmt.Errorf(`the metadata %.100q is null; leave it out, or write an empty one as ""`, name)
		}
		return json.UnmarshalDecode(in, value)
	})
}

func (r *contentReader) readIndexes(in *jsontext.Decoder) error {
	return readObject(r, in, &r.content.Indexes, func(_ string, terms *[]api.Bytes) error { return readList(r, in, terms) })
}

func (r *contentReader) readLinks(in *jsontext.Decoder) error {
	return readList(r, in, &r.content.Links)
}

func (r *contentReader) readExact(in *jsontext.Decoder) error {
	if in.PeekKind() != '{' {
		return json.UnmarshalDecode(in, &r.content.Exact)
	}
	exact := &api.Exact{}
	r.content.Exact = exact
	return json.UnmarshalDecode(in, &struct {
		*api.Exact
		Meta field `json:"meta"`
	}{exact, func(in *jsontext.Decoder) error { return readList(r, in, &exact.Meta) }})
}

func readList[T any](r *contentReader, in *jsontext.Decoder, list *[]T) error {
	return readListBy(r, in, list, func(in *jsontext.Decoder, item *T) error { return json.UnmarshalDecode(in, item) })
}

func readListBy[T any](r *contentReader, in *jsontext.Decoder, list *[]T, read func(*jsontext.Decoder, *T) error) error {
	if in.PeekKind() != '[' {
		return json.UnmarshalDecode(in, list) // takes a null, and words the error for anything else
	}
	return r.each(in, ']', func() error {
		var zero T
		*list = append(*list, zero)
		return read(in, &(*list)[len(*list)-1])
	})
}

func readObject[T any](r *contentReader, in *jsontext.Decoder, object *map[string]T, read func(name string, value *T) error) error {
	if in.PeekKind() != '{' {
		return json.UnmarshalDecode(in, object)
	}
	*object = make(map[string]T)
	return r.each(in, '}', func() error {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		var value T
		name := token.String()
		err = read(name, &value)
		(*object)[name] = value
		return err
	})
}

// each reads a list or an object up to its end, and calls read for each item.
func (r *contentReader) each(in *jsontext.Decoder, end jsontext.Kind, read func() error) error {
	if _, err := in.ReadToken(); err != nil {
		return err
	}
	for in.PeekKind() != end {
		r.items++
		if r.items > api.MaxBatchItems {
			return ErrTooManyItems
		}
		if err := read(); err != nil {
			return err
		}
	}
	_, err := in.ReadToken()
	return err
}
