package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/httpapi/strict"
)

// maxLineBytes bounds the memory for one key. It is far above what the default limits let a key hold.
const maxLineBytes = 1 << 30

// A Record is a key and all its values: one line of an export or a backup.
type Record struct {
	Key *api.Bytes `json:"key,omitempty"`
	// A single value's fields stand beside the key. Several values go in Siblings.
	sibling
	Siblings []sibling `json:"siblings,omitempty"`
}

type sibling struct {
	Value       *api.Bytes           `json:"value,omitempty"`
	ContentType api.Bytes            `json:"content_type,omitempty"`
	Encoding    api.Bytes            `json:"encoding,omitempty"`
	Meta        map[string]api.Bytes `json:"meta,omitempty"`
	Indexes     map[string]terms     `json:"indexes,omitempty"`
	Links       []api.Link           `json:"links,omitempty"`
	Expires     expiry               `json:"expires,omitzero"`
	Exact       *api.Exact           `json:"exact,omitempty"`
}

// terms are written as a list of strings. People also write one term alone, and integers as numbers.
type terms []api.Bytes

func (t *terms) UnmarshalJSON(data []byte) error {
	list := []json.RawMessage{data}
	if bytes.HasPrefix(data, []byte("[")) {
		list = nil
		if err := json.Unmarshal(data, &list); err != nil {
			return err
		}
	}
	*t = make(terms, len(list))
	for i, term := range list {
		if string(term) == "null" {
			return errors.New("an index term is null; leave it out")
		}
		if term[0] == '-' || '0' <= term[0] && term[0] <= '9' {
			(*t)[i] = api.Bytes(term)
		} else if err := json.Unmarshal(term, &(*t)[i]); err != nil {
			return err
		}
	}
	return nil
}

// An expiry is written in RFC 3339. Python, SQL and strftime put a space for the T, or shorten the zone.
type expiry struct{ time.Time }

func (e *expiry) UnmarshalJSON(data []byte) error {
	var text *string
	if err := json.Unmarshal(data, &text); err == nil {
		if text == nil {
			return nil
		}
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			e.Time, err = time.Parse("2006-01-02T15:04:05"+zone, strings.Replace(*text, " ", "T", 1))
			if err == nil {
				return nil
			}
		}
	}
	return fmt.Errorf(`"expires" is %.40q; it must look like 2030-01-02T15:04:05Z, with a zone`, bytes.Trim(data, `"`))
}

// RecordOf returns the record of an object that has values.
func RecordOf(o client.Object) Record {
	r := Record{Key: new(api.Bytes(o.Key.Name))}
	for _, v := range o.Values {
		r.Siblings = append(r.Siblings, siblingOf(v))
	}
	if len(r.Siblings) == 1 {
		r.sibling, r.Siblings = r.Siblings[0], nil
	}
	return r
}

func siblingOf(v client.Value) sibling {
	s := sibling{
		Value: new(api.Bytes(v.Data)), ContentType: api.Bytes(v.ContentType), Encoding: api.Bytes(v.Encoding),
		Meta: map[string]api.Bytes{}, Indexes: map[string]terms{}, Expires: expiry{v.Expires}, Exact: v.Exact,
	}
	for name, value := range v.Meta {
		s.Meta[name] = api.Bytes(value)
	}
	for name, list := range v.Indexes {
		for _, term := range list {
			s.Indexes[name] = append(s.Indexes[name], api.Bytes(term))
		}
	}
	for _, l := range v.Links {
		s.Links = append(s.Links, api.Link{Bucket: api.Bytes(l.Bucket), Key: api.Bytes(l.Key), Tag: api.Bytes(l.Tag)})
	}
	return s
}

func (r Record) object(bucket client.Bucket) (client.Object, error) {
	siblings := r.Siblings
	switch {
	case r.Key == nil:
		return client.Object{}, errors.New(`it has no "key"`)
	case len(siblings) == 0:
		siblings = []sibling{r.sibling}
	case !reflect.ValueOf(r.sibling).IsZero():
		return client.Object{}, errors.New(`it has "siblings", so each value and its metadata must be in there`)
	}
	o := client.Object{Key: bucket.Key(string(*r.Key))}
	for _, s := range siblings {
		if s.Value == nil {
			return client.Object{}, errors.New(`a "value" is missing or null; write an empty one as ""`)
		}
		o.Values = append(o.Values, s.value())
	}
	return o, nil
}

func (s sibling) value() client.Value {
	v := client.Value{
		Data: []byte(*s.Value), ContentType: string(s.ContentType), Encoding: string(s.Encoding),
		Indexes: map[string][]string{}, Expires: s.Expires.Time, Exact: s.Exact,
	}
	if s.Meta != nil {
		v.Meta = map[string]string{}
	}
	for name, value := range s.Meta {
		v.Meta[name] = string(value)
	}
	for name, list := range s.Indexes {
		for _, term := range list {
			v.Indexes[name] = append(v.Indexes[name], string(term))
		}
	}
	for _, l := range s.Links {
		v.Links = append(v.Links, client.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	return v
}

func writeLine[T any](w io.Writer, document T) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	if line.Len() > maxLineBytes {
		return fmt.Errorf("a key takes %d bytes as JSON, and the limit is %d; resolve its siblings", line.Len(), maxLineBytes)
	}
	_, err := w.Write(line.Bytes())
	return err
}

// parseLine takes exactly one object, with no field that it would drop.
func parseLine[T any](line []byte) (document T, err error) {
	if !bytes.HasPrefix(line, []byte("{")) {
		return document, fmt.Errorf("it starts with %.20q; each line must be one whole JSON object", line)
	}
	err = strict.Object(line, &document)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("%w; each line must be one whole JSON object", err)
	}
	return document, err
}
