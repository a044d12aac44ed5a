package protocols

import (
	"context"
	"encoding/base64"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/pbclient"
)

// overPB is the name of the one protocol that has neither statuses nor ETags, and does not say what was sloppy.
const overPB = "pb"

// someStatus stands for whichever status a failure is expected to have.
const someStatus = -2

// vclocks has the vclock that came with each ETag, since Protocol Buffers swap by that.
var vclocks sync.Map

// etagOf names a response's contents, and remembers their vclock. For one value it is the ETag of HTTP.
func etagOf(contents []*riakpb.Content, vclock []byte) (etag string) {
	for _, content := range contents {
		etag += string(content.Vtag)
	}
	vclocks.Store(etag, vclock)
	return etag
}

// throughPB follows docs/pb.md. It leaves the conditions that the protocol lacks to
// another, so that the rest of their cases run: those on a delete, or on no particular value.
func throughPB(addr string, other func(context.Context, client.Op, client.Options) answer) func(context.Context, client.Op, client.Options) answer {
	return func(ctx context.Context, op client.Op, options client.Options) answer {
		if op.IfMatch != nil && (op.Verb == client.OpDelete || *op.IfMatch == "*" || *op.IfMatch == "") {
			return other(ctx, op, options)
		}
		socket, err := net.Dial("tcp", addr)
		if err != nil {
			return answerOf(err)
		}
		c := pbclient.Over(socket)
		defer func() { _ = c.Close() }()
		if err := c.AskForAdditions(); err != nil {
			return answerOf(err)
		}
		a, err := callPB(ctx, c, op, options)
		failure, refused := errors.AsType[pbclient.Error](err)
		switch {
		case err == nil:
			return a
		case !refused:
			return answerOf(err)
		case op.Verb == client.OpGet:
		case failure.GetMayHaveApplied():
			a.outcome = client.ErrUnknown
		default:
			a.outcome = client.ErrNotApplied
		}
		a.status, a.cause = someStatus, string(failure.Message)+": "+string(failure.Cause)
		return a
	}
}

func callPB(ctx context.Context, c *pbclient.Conn, op client.Op, o client.Options) (a answer, err error) {
	bucketType, bucket, name := []byte(op.Key.Bucket.Type), []byte(op.Key.Bucket.Name), []byte(op.Key.Name)
	vclock, _ := base64.StdEncoding.DecodeString(op.Context) // nonsense stays nonsense
	if op.IfMatch != nil {
		seen, _ := vclocks.Load(*op.IfMatch)
		vclock = seen.([]byte)
	}
	var idempotencyKey []byte
	if op.IdempotencyKey != "" {
		idempotencyKey = []byte(op.IdempotencyKey)
	}
	var timeout *uint32
	if deadline, ok := ctx.Deadline(); ok {
		timeout = new(uint32(time.Until(deadline).Milliseconds()))
	}
	switch op.Verb {
	case client.OpPut:
		var response riakpb.PutResponse
		err = c.Call(riakpb.CodePutRequest, &riakpb.PutRequest{
			Type: bucketType, Bucket: bucket, Key: name, Vclock: vclock, IdempotencyKey: idempotencyKey, Timeout: timeout,
			Content: contentOf(op.Value), Ttl: ttlOf(op.Value), IfNoneMatch: &op.IfAbsent, W: quorumOf(o.W), Pw: quorumOf(o.PW), SloppyQuorum: o.SloppyQuorum,
			// The head is what the key holds now, which for a repeat need not be what was written.
			IfNotModified: new(op.IfMatch != nil), ReturnHead: new((op.IfAbsent || op.IfMatch != nil) && idempotencyKey == nil),
		}, &response)
		a.written = client.Written{Fence: response.GetFence(), ETag: etagOf(response.Content, response.Vclock)}
	case client.OpDelete:
		err = c.Call(riakpb.CodeDeleteRequest, &riakpb.DeleteRequest{
			Type: bucketType, Bucket: bucket, Key: name, Vclock: vclock, IdempotencyKey: idempotencyKey, Timeout: timeout, W: quorumOf(o.W),
		}, nil)
	default:
		var response riakpb.GetResponse
		err = c.Call(riakpb.CodeGetRequest, &riakpb.GetRequest{
			Type: bucketType, Bucket: bucket, Key: name, Timeout: timeout, DeletedVclock: new(true), R: quorumOf(o.R), Pr: quorumOf(o.PR), SloppyQuorum: o.SloppyQuorum,
		}, &response)
		a.Context, a.ETag = base64.StdEncoding.EncodeToString(response.Vclock), etagOf(response.Content, response.Vclock)
		for _, content := range response.Content {
			a.Values = append(a.Values, valueOf(content))
		}
		if err == nil && len(a.Values) == 0 {
			a.status, a.outcome, a.cause = someStatus, client.ErrNotFound, "not found"
		}
	}
	return a, err
}

func quorumOf(q client.Quorum) *uint32 {
	if q == "" {
		return nil
	}
	number, _ := riakpb.ParseQuorum(string(q))
	return &number
}

func ttlOf(v client.Value) *int64 {
	if v.TTL == client.Forever {
		return new(int64(-1))
	}
	return new(int64(v.TTL.Seconds()))
}

func contentOf(v client.Value) *riakpb.Content {
	content := &riakpb.Content{Value: append([]byte{}, v.Data...), ContentType: []byte(v.ContentType), ContentEncoding: []byte(v.Encoding)}
	for name, value := range v.Meta {
		content.Usermeta = append(content.Usermeta, &riakpb.Pair{Key: []byte(name), Value: []byte(value)})
	}
	for name, terms := range v.Indexes {
		for _, term := range terms {
			content.Indexes = append(content.Indexes, &riakpb.Pair{Key: []byte(name), Value: []byte(term)})
		}
	}
	for _, l := range v.Links {
		content.Links = append(content.Links, &riakpb.Link{Bucket: []byte(l.Bucket), Key: []byte(l.Key), Tag: []byte(l.Tag)})
	}
	return content
}

func valueOf(content *riakpb.Content) client.Value {
	v := client.Value{
		Data: content.Value, ContentType: string(content.ContentType), Encoding: string(content.ContentEncoding),
		Meta: map[string]string{}, Indexes: map[string][]string{},
	}
	if content.Charset != nil {
		v.ContentType += "; charset=" + string(content.Charset)
	}
	for _, p := range content.Usermeta {
		v.Meta[string(p.Key)] = string(p.Value)
	}
	for _, p := range content.Indexes {
		v.Indexes[string(p.Key)] = append(v.Indexes[string(p.Key)], string(p.Value))
	}
	for _, l := range content.Links {
		v.Links = append(v.Links, client.Link{Bucket: string(l.Bucket), Key: string(l.Key), Tag: string(l.Tag)})
	}
	if content.Expires != nil {
		v.Expires = time.Unix(0, *content.Expires)
	}
	return v
}
