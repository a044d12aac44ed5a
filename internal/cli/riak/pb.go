package riak

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// typeOf leaves out the default type, which servers before 2.0 do not know.
func typeOf(b client.Bucket) []byte {
	if b.Type == "" {
		return nil
	}
	return []byte(b.Type)
}

func (p *overPB) props(ctx context.Context, b client.Bucket) (client.Props, error) {
	var response riakpb.PropsResponse
	err := p.use(ctx, func(c *conn) error {
		if b.Name == "" {
			return c.call(riakpb.CodeGetTypeRequest, &riakpb.GetTypeRequest{Type: typeOf(b)}, riakpb.CodePropsResponse, &response)
		}
		return c.call(riakpb.CodeGetBucketRequest, &riakpb.BucketRequest{Type: typeOf(b), Bucket: []byte(b.Name)}, riakpb.CodePropsResponse, &response)
	})
	if err != nil {
		return nil, err
	}
	p.isKvd.Store(response.Props.SloppyQuorum != nil) // a field that only kvd has
	return propsOf(response.Props), nil
}

// propsOf returns the properties that an import looks at, as they would be in JSON.
func propsOf(from *riakpb.Props) client.Props {
	props := client.Props{}
	for name, flag := range map[string]*bool{
		"allow_mult": from.AllowMult, "last_write_wins": from.LastWriteWins, "dvv_enabled": from.DvvEnabled, "notfound_ok": from.NotfoundOk,
		"basic_quorum": from.BasicQuorum, "search": from.Search, "consistent": from.Consistent, "write_once": from.WriteOnce,
	} {
		if flag != nil {
			props[name] = *flag
		}
	}
	for name, number := range map[string]*uint32{
		"n_val": from.NVal, "r": from.R, "w": from.W, "rw": from.Rw, "dw": from.Dw, "pr": from.Pr, "pw": from.Pw,
		"node_confirms": from.NodeConfirms, "hll_precision": from.HllPrecision,
	} {
		switch {
		case number == nil || *number == riakpb.QuorumDefault:
		case *number > riakpb.QuorumDefault:
			props[name] = riakpb.FormatQuorum(*number)
		default:
			props[name] = float64(*number)
		}
	}
	for name, text := range map[string][]byte{"datatype": from.Datatype, "search_index": from.SearchIndex, "sync_on_write": from.SyncOnWrite} {
		if len(text) > 0 {
			props[name] = string(text)
		}
	}
	for name, hooks := range map[string][]*riakpb.Hook{"precommit": from.Precommit, "postcommit": from.Postcommit} {
		if len(hooks) > 0 {
			props[name] = hooks
		}
	}
	return props
}

func (p *overPB) list(ctx context.Context, b client.Bucket, timeout time.Duration, visit func(string) error) error {
	var millis *uint32
	if timeout > 0 {
		millis = new(uint32(min(timeout.Milliseconds(), math.MaxUint32)))
	}
	code, want := riakpb.CodeListKeysRequest, riakpb.CodeListKeysResponse
	var request proto.Message = &riakpb.ListKeysRequest{Type: typeOf(b), Bucket: []byte(b.Name), Timeout: millis}
	if b.Name == "" {
		code, want = riakpb.CodeListBucketsRequest, riakpb.CodeListBucketsResponse
		request = &riakpb.ListBucketsRequest{Type: typeOf(b), Stream: new(true), Timeout: millis}
	}
	return p.use(ctx, func(c *conn) error {
		if err := c.send(code, request, time.Time{}); err != nil {
			return err
		}
		for begun := false; ; begun = true {
			var piece riakpb.ListResponse
			// A listing is costly for Riak, so one that has begun or has timed out is not asked for again.
			if err := c.receive(want, &piece); err != nil && (begun || errors.Is(err, refusal("timeout")) && !p.isKvd.Load()) {
				return final{err}
			} else if err != nil {
				return err
			}
			for _, name := range piece.Names {
				if err := visit(string(name)); err != nil {
					return final{err}
				}
			}
			if piece.GetDone() {
				return nil
			}
		}
	})
}

// read makes a request about one key. An error frame that will not pass is that key's fault.
func (p *overPB) read(ctx context.Context, code riakpb.Code, request proto.Message, want riakpb.Code, response proto.Message) error {
	return p.use(ctx, func(c *conn) error {
		err := c.call(code, request, want, response)
		if r, refused := errors.AsType[refusal](err); refused && !r.passing() {
			return unreadable(err)
		}
		return err
	})
}

func (p *overPB) get(ctx context.Context, key client.Key) (values []client.Value, err error) {
	var response riakpb.GetResponse
	if err := p.read(ctx, riakpb.CodeGetRequest, &riakpb.GetRequest{
		Type: typeOf(key.Bucket), Bucket: []byte(key.Bucket.Name), Key: []byte(key.Name),
		// By default Riak answers "not found" once two empty fallbacks have.
		R: new(riakpb.QuorumMajority), NotfoundOk: new(false), BasicQuorum: new(false),
	}, riakpb.CodeGetResponse, &response); err != nil {
		return nil, err
	}
	for _, content := range response.Content {
		if content.GetDeleted() {
			continue
		}
		values = append(values, p.valueOf(content))
	}
	return values, nil
}

// valueOf leaves it to the normal form to fill in the type and metadata that headers show.
func (p *overPB) valueOf(c *riakpb.Content) client.Value {
	v := client.Value{
		Data: c.Value, Encoding: string(c.ContentEncoding), Indexes: map[string][]string{},
		Exact: &client.Exact{ContentType: api.Bytes(c.ContentType), Charset: api.Bytes(c.Charset)},
	}
	if c.Expires != nil {
		v.Expires = time.Unix(0, c.GetExpires()).UTC()
	}
	for _, pair := range c.Usermeta {
		name := string(pair.Key)
		// Riak's HTTP shows such a name as it is, and kvd's does so only if the prefix has its capitals.
		if rest, ok := strings.CutPrefix(name, strings.ToLower(object.MetaPrefix)); ok && rest != "" && !p.isKvd.Load() {
			name = object.MetaPrefix + rest
		}
		v.Exact.Meta = append(v.Exact.Meta, client.Pair{Name: api.Bytes(name), Value: api.Bytes(pair.Value)})
	}
	for _, pair := range c.Indexes {
		v.Indexes[string(pair.Key)] = append(v.Indexes[string(pair.Key)], string(pair.Value))
	}
	for _, l := range c.Links {
		v.Links = append(v.Links, client.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	return v
}

func (*overPB) caveat() string { return "" }
