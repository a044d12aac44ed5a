package httpapi

import (
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/httpapi/strict"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
)

// readOps returns the operations in the body of a batch.
func (c *call) readOps() ([]service.Op, error) {
	// In base64 the largest value must still fit.
	body, err := c.body(max(api.MaxBatchBytes, 2*c.Service.MaxValueBytes()))
	if err != nil {
		return nil, err
	}
	var batch struct {
		Ops opList `json:"ops"`
	}
	if err := decodeJSON(body, &batch); err != nil {
		return nil, err
	}
	if batch.Ops == nil {
		return nil, badRequest(`the body must look like {"ops":[{"op":"get","bucket":"b","key":"k"}]}`)
	}
	return batch.Ops, nil
}

// opList stops decoding at the limits that the service would enforce afterwards,
// because a few bytes of JSON make a much larger Op.
type opList []service.Op

func (l *opList) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	if token, err := in.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '[' {
		return badRequest(`the field "ops" must be a list`)
	}
	*l = opList{}
	for items := 0; in.PeekKind() != ']'; {
		if len(*l) == service.MaxBatchOps {
			return refuse(http.StatusRequestEntityTooLarge, "the batch has more than the limit of %d operations", service.MaxBatchOps)
		}
		var op api.Op
		if err := json.UnmarshalDecode(in, &op); err != nil {
			return err
		}
		more, _ := op.Size()
		items += more
		if items > service.MaxBatchItems {
			return strict.ErrTooManyItems
		}
		*l = append(*l, ImportOp(&op))
	}
	_, err := in.ReadToken()
	return err
}

// ImportOp returns the service's form of an operation, with its own copy of the value.
func ImportOp(in *api.Op) service.Op {
	op := service.Op{Verb: service.Verb(in.Verb), Write: service.Write{
		Key: object.Key{Type: string(in.Type), Bucket: string(in.Bucket), Name: string(in.Key)},
		Options: service.Options{
			R: service.Quorum(in.R), W: service.Quorum(in.W), PR: service.Quorum(in.PR), PW: service.Quorum(in.PW), SloppyQuorum: in.SloppyQuorum,
		},
		Context: in.Context, IdempotencyKey: string(in.IdempotencyKey), TTL: service.TTL(in.TTL), LargeMetadata: in.LargeMetadata,
	}}
	op.Part = (*service.Part)(in.Range)
	if in.IfMatch != nil {
		op.Condition.Match = []string{strings.Trim(*in.IfMatch, `"`)}
	}
	if in.IfAbsent {
		op.Condition.NoneMatch = []string{service.AnyTag}
	}
	if in.Update != nil {
		op.Update = new(importOperation(in.Update))
	}
	if in.Content != nil {
		op.Content, op.Expires = importContent(in.Content), in.Content.Expires
	}
	return op
}

func importContent(in *api.Content) *object.Content {
	out := &object.Content{Value: []byte(in.Value), MediaType: string(in.MediaType), Charset: in.Charset, Encoding: string(in.Encoding)}
	out.Exact = ImportExact(in.Exact)
	if in.Meta != nil { // beside an exact form, an empty one says that all was removed
		out.Meta = make([]object.Pair, 0, len(in.Meta))
	}
	for name, value := range in.Meta {
		out.Meta = append(out.Meta, object.Pair{Name: name, Value: string(value)})
	}
	for name, terms := range in.Indexes {
		for _, term := range terms {
			out.Indexes = append(out.Indexes, object.Pair{Name: name, Value: string(term)})
		}
	}
	for _, l := range in.Links {
		out.Links = append(out.Links, object.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	return out
}
