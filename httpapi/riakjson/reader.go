package riakjson

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object/datatype"
)

// maxItems stops a document early, since its items cost far more than their bytes.
// It leaves room to add and remove as many as a value may have, and for the verbs.
const maxItems = 4 * datatype.MaxMembers

var (
	errTooMany    = fmt.Errorf("there are too many members and fields; the limit is %d", datatype.MaxMembers)
	errTooDeep    = fmt.Errorf("maps are nested more than %d deep", datatype.MaxDepth)
	errNotInteger = errors.New("an amount must be a signed 64-bit integer")
)

// A reader takes one document apart. Its decoder refuses repeated names, and text that is not Unicode.
type reader struct {
	in      *jsontext.Decoder
	items   int
	context string
}

func (r *reader) integer() (int64, error) {
	text, err := r.in.ReadValue()
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w, not %.40q", errNotInteger, string(text))
	}
	return n, nil
}

func (r *reader) bytes() (string, error) {
	text, err := r.in.ReadValue()
	if err != nil {
		return "", err
	}
	var b api.Bytes
	if text.Kind() == 'n' || b.UnmarshalJSON(text) != nil {
		return "", fmt.Errorf("%w, not %.40q", api.ErrNotBytes, string(text))
	}
	return string(b), nil
}

// appendMembers reads one, or a list of them.
func (r *reader) appendMembers(members []string, isList bool) ([]string, error) {
	read := func() error {
		member, err := r.bytes()
		members = append(members, member)
		return err
	}
	var err error
	if isList {
		err = r.each('[', ']', read)
	} else {
		err = read()
	}
	return members, err
}

// object calls read for each name, to read its value.
func (r *reader) object(read func(name string) error) error {
	return r.each('{', '}', func() error {
		name, err := r.in.ReadToken()
		if err != nil {
			return err
		}
		return read(name.String())
	})
}

func (r *reader) each(start, end jsontext.Kind, read func() error) error {
	if token, err := r.in.ReadToken(); err != nil {
		return err
	} else if token.Kind() != start {
		return fmt.Errorf("%.100q must be a JSON %c…%c", r.in.StackPointer().LastToken(), start, end)
	}
	for r.in.PeekKind() != end {
		r.items++
		if r.items > maxItems {
			return errTooMany
		}
		if err := read(); err != nil {
			return err
		}
	}
	_, err := r.in.ReadToken()
	return err
}

// parseField splits a name such as "age_counter".
func parseField(name string) (datatype.Field, error) {
	i := strings.LastIndexByte(name, '_')
	if kind, _ := datatype.ParseKind(name[i+1:]); i >= 0 && kind.FitsInMap() {
		return datatype.Field{Name: name[:i], Kind: kind}, nil
	}
	return datatype.Field{}, fmt.Errorf("the field %.100q must end in _counter, _set, _register, _flag or _map", name)
}
