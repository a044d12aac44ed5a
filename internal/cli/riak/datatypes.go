package riak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/riakjson"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/pbapi/riakpb"
)

var errGone = errors.New("it has the media type of a data type, but a fetch finds none")

// riaksKind returns that of a data type in Riak's own encoding, and otherwise 0. kvd's encoding is copied as it is.
func riaksKind(v client.Value) datatype.Kind {
	if v.Exact != nil {
		v.ContentType = string(v.Exact.ContentType)
	}
	name, ok := strings.CutPrefix(v.ContentType, "application/riak_")
	kind, _ := datatype.ParseKind(name)
	if !ok || !kind.StandsAlone() || datatype.IsPortable(&object.Content{MediaType: v.ContentType, Value: v.Data}) {
		return 0
	}
	return kind
}

// translate replaces the siblings that only Riak can decode by the one value that it makes of them.
func (s *Server) translate(ctx context.Context, key client.Key, values []client.Value) ([]client.Value, error) {
	first := slices.IndexFunc(values, func(v client.Value) bool { return riaksKind(v) != 0 })
	if first < 0 {
		return values, nil
	}
	kind := riaksKind(values[first])
	if kind == datatype.HLL {
		return nil, unreadable(errors.New("it is an hll, of which Riak gives out only an estimate; add its members again"))
	}
	value, err := s.protocol.fetch(ctx, key, kind)
	if err != nil {
		return nil, err
	}
	content, err := value.Portable()
	if err != nil {
		return nil, unreadable(err)
	}
	values = slices.DeleteFunc(values, func(v client.Value) bool { return riaksKind(v) == kind })
	return append(values, client.Value{Data: content.Value, ContentType: content.MediaType}), nil
}

func (p *overHTTP) fetch(ctx context.Context, key client.Key, kind datatype.Kind) (datatype.Value, error) {
	old, route := key.Bucket.Type == "", "/datatypes/"
	if old {
		route = "/counters/"
	}
	a, err := p.ask(ctx, path(key.Bucket)+route+url.QueryEscape(key.Name)+thorough, "*/*")
	document := struct{ Value json.RawMessage }{a.Body}
	switch {
	case err != nil:
		return datatype.Value{}, err
	case a.Status == http.StatusNotFound:
		return datatype.Value{}, unreadable(errGone)
	case a.Status != http.StatusOK || !old && json.Unmarshal(a.Body, &document) != nil:
		return datatype.Value{}, unreadable(fmt.Errorf("%w%s", failure(a), usePB))
	}
	value, err := riakjson.ParseValue(document.Value, kind)
	if err != nil {
		return value, unreadable(err)
	}
	return value, nil
}

func (p *overPB) fetch(ctx context.Context, key client.Key, kind datatype.Kind) (datatype.Value, error) {
	fetch := p.fetchTyped
	if key.Bucket.Type == "" {
		fetch = p.fetchOldCounter
	}
	found, err := fetch(ctx, key)
	switch {
	case err != nil:
		return datatype.Value{}, err
	case found == nil:
		return datatype.Value{}, unreadable(errGone)
	}
	return datatype.Value{Kind: kind, Counter: found.GetCounter(), Members: texts(slices.Concat(found.Set, found.Gset)), Fields: fieldsOf(found.Map)}, nil
}

func (p *overPB) fetchTyped(ctx context.Context, key client.Key) (*riakpb.Value, error) {
	var response riakpb.FetchResponse
	err := p.read(ctx, riakpb.CodeFetchRequest, &riakpb.FetchRequest{
		Type: typeOf(key.Bucket), Bucket: []byte(key.Bucket.Name), Key: []byte(key.Name), IncludeContext: new(false),
		R: new(riakpb.QuorumMajority), NotfoundOk: new(false), BasicQuorum: new(false),
	}, riakpb.CodeFetchResponse, &response)
	return response.Value, err
}

func (p *overPB) fetchOldCounter(ctx context.Context, key client.Key) (*riakpb.Value, error) {
	var response riakpb.CounterResponse
	err := p.read(ctx, riakpb.CodeGetCounterRequest, &riakpb.GetCounterRequest{
		Bucket: []byte(key.Bucket.Name), Key: []byte(key.Name), R: new(riakpb.QuorumMajority), NotfoundOk: new(false), BasicQuorum: new(false),
	}, riakpb.CodeGetCounterResponse, &response)
	if response.Value == nil {
		return nil, err
	}
	return &riakpb.Value{Counter: response.Value}, err
}

var fieldKinds = map[riakpb.Field_Type]datatype.Kind{
	riakpb.Field_COUNTER: datatype.Counter, riakpb.Field_SET: datatype.Set, riakpb.Field_REGISTER: datatype.Register,
	riakpb.Field_FLAG: datatype.Flag, riakpb.Field_MAP: datatype.Map,
}

func fieldsOf(entries []*riakpb.Entry) (fields []datatype.FieldValue) {
	for _, e := range entries {
		fields = append(fields, datatype.FieldValue{Name: string(e.Field.Name), Value: datatype.Value{
			Kind: fieldKinds[e.Field.GetType()], Counter: e.GetCounter(), Members: texts(e.Set),
			Register: string(e.Register), Flag: e.GetFlag(), Fields: fieldsOf(e.Map),
		}})
	}
	return fields
}

func texts(members [][]byte) (all []string) {
	for _, m := range members {
		all = append(all, string(m))
	}
	return all
}
