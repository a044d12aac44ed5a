package pbapi

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// The numbers of two fields: the contents of a get's or a put's response, and the value of a content.
const contentField, valueField protowire.Number = 1, 1

// contentOf returns what a put says of its value.
func contentOf(sent *riakpb.Content) *object.Content {
	content := &object.Content{
		Exact:    &object.Exact{ContentType: string(sent.ContentType), Charset: string(sent.Charset), Meta: pairsOf(sent.Usermeta)},
		Encoding: string(sent.ContentEncoding), Indexes: pairsOf(sent.Indexes),
	}
	for _, l := range sent.Links {
		content.Links = append(content.Links, object.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	return content
}

func pairsOf(sent []*riakpb.Pair) (pairs []object.Pair) {
	for _, p := range sent {
		pairs = append(pairs, object.Pair{Name: string(p.Key), Value: string(p.Value)})
	}
	return pairs
}

// describe returns a sibling without its value.
func (c *conn) describe(s object.Sibling) *riakpb.Content {
	stored, exact, modified := s.Content, s.Content.AsWritten(), s.Modified().Wall()
	content := &riakpb.Content{
		ContentType: optional(exact.ContentType), Charset: optional(exact.Charset), ContentEncoding: optional(stored.Encoding),
		Vtag: []byte(object.VTag(s)), LastMod: new(uint32(modified.Unix())), LastModUsecs: new(uint32(modified.Nanosecond() / int(time.Microsecond))),
		Usermeta: describePairs(exact.Meta), Indexes: describePairs(stored.Indexes),
	}
	for _, l := range stored.Links {
		content.Links = append(content.Links, &riakpb.Link{Bucket: []byte(l.Bucket), Key: []byte(l.Key), Tag: []byte(l.Tag)})
	}
	if c.additions && stored.Expires != 0 {
		content.Expires = new(stored.Expires.Time().UnixNano())
	}
	return content
}

func describePairs(stored []object.Pair) (pairs []*riakpb.Pair) {
	for _, p := range stored {
		pairs = append(pairs, &riakpb.Pair{Key: []byte(p.Name), Value: []byte(p.Value)})
	}
	return pairs
}

// sendValues sends a get's or a put's response, with the siblings as its contents. With head,
// their values are left empty. It writes the two fields around each value itself, since to
// marshal the whole would copy the values, in memory that the node has not counted.
func (c *conn) sendValues(code riakpb.Code, response proto.Message, siblings []object.Sibling, head bool) error {
	pieces := make([][]byte, 0, 3*len(siblings)+1)
	for _, s := range siblings {
		value := s.Content.Value
		if head {
			value = nil
		}
		metadata, err := proto.MarshalOptions{AllowPartial: true}.Marshal(c.describe(s))
		if err != nil {
			return err
		}
		size := protowire.SizeTag(valueField) + protowire.SizeBytes(len(value)) + len(metadata)
		lead := appendFieldStart(appendFieldStart(make([]byte, 0, 16), contentField, size), valueField, len(value))
		pieces = append(pieces, lead, value, metadata)
	}
	rest, err := proto.Marshal(response)
	if err != nil {
		return err
	}
	return c.sendPieces(code, append(pieces, rest))
}

func appendFieldStart(b []byte, field protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(size))
}
