package pbapi

import (
	"cmp"
	"errors"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/datatype"
	"github.com/kvd/kvd/pbapi/riakpb"
)

func (c *conn) fetch() error {
	var req riakpb.FetchRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	fetched, found, err := c.fetchValue(service.Read{Key: keyOf(req.Type, req.Bucket, req.Key), Options: service.Options{
		R: quorumOf(req.R), PR: quorumOf(req.Pr), NodeConfirms: quorumOf(req.NodeConfirms), Timeout: timeoutOf(req.GetTimeout()),
		BasicQuorum: req.BasicQuorum, NotFoundOK: req.NotfoundOk, SloppyQuorum: req.SloppyQuorum,
	}})
	if err != nil {
		return err
	}
	response := &riakpb.FetchResponse{Type: valueTypes[fetched.Value.Kind].Enum()}
	if found {
		response.Value = describeValue(fetched.Value)
	}
	if req.GetIncludeContext() {
		response.Context = vclockOf(fetched.Context)
	}
	return c.send(riakpb.CodeFetchResponse, response)
}

func (c *conn) getCounter() error {
	var req riakpb.GetCounterRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	fetched, found, err := c.fetchValue(service.Read{Key: keyOf(nil, req.Bucket, req.Key), Options: service.Options{
		R: quorumOf(req.R), PR: quorumOf(req.Pr), NodeConfirms: quorumOf(req.NodeConfirms), Timeout: defaultTimeout,
		BasicQuorum: req.BasicQuorum, NotFoundOK: req.NotfoundOk,
	}})
	if err != nil {
		return err
	}
	var response riakpb.CounterResponse
	if found {
		response.Value = &fetched.Value.Counter
	}
	return c.send(riakpb.CodeGetCounterResponse, &response)
}

func (c *conn) fetchValue(read service.Read) (fetched service.Fetched, found bool, err error) {
	err = c.persist(read.Options.Timeout, always, func(left time.Duration) (err error) {
		read.Options.Timeout = left
		fetched, err = c.request.Fetch(c.running, read)
		return err
	})
	// Only a key that is absent from a type that exists has a kind.
	if err == nil || isKind(err, service.NotFound) && fetched.Value.Kind != 0 {
		return fetched, err == nil, nil
	}
	return fetched, false, c.rewordDatatype(err, read.Key, 0)
}

func (c *conn) update() error {
	var req riakpb.UpdateRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	op, opErr := opOf(req.Op)
	idempotencyKey, keyErr := idempotencyKeyOf(req.IdempotencyKey)
	if err := cmp.Or(opErr, keyErr); err != nil {
		return err
	}
	updated, err := c.updateValue(service.Update{
		Key: keyOf(req.Type, req.Bucket, req.Key), Op: op, Context: contextOf(req.Context), IdempotencyKey: idempotencyKey,
		TTL: service.TTL(req.GetTtl()), GenerateKey: req.Key == nil, ReadBack: req.GetReturnBody(),
		Options: service.Options{
			W: quorumOf(req.W), DW: quorumOf(req.Dw), PW: quorumOf(req.Pw), NodeConfirms: quorumOf(req.NodeConfirms),
			SloppyQuorum: req.SloppyQuorum, Timeout: timeoutOf(req.GetTimeout()),
		},
	})
	if err != nil {
		return err
	}
	v := describeValue(updated.Fetched.Value)
	response := &riakpb.UpdateResponse{Counter: v.Counter, Set: v.Set, Map: v.Map, Hll: v.Hll, Gset: v.Gset}
	if req.Key == nil {
		response.Key = []byte(updated.Key.Name)
	}
	if req.GetIncludeContext() {
		response.Context = vclockOf(updated.Fetched.Context)
	}
	return c.send(riakpb.CodeUpdateResponse, response)
}

func (c *conn) updateCounter() error {
	var req riakpb.UpdateCounterRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	idempotencyKey, err := idempotencyKeyOf(req.IdempotencyKey)
	if err != nil {
		return err
	}
	updated, err := c.updateValue(service.Update{
		Key: keyOf(nil, req.Bucket, req.Key), Op: datatype.Op{Kind: datatype.Counter, Increment: req.GetAmount()},
		IdempotencyKey: idempotencyKey, TTL: service.TTL(req.GetTtl()), ReadBack: req.GetReturnValue(),
		Options: service.Options{
			W: quorumOf(req.W), DW: quorumOf(req.Dw), PW: quorumOf(req.Pw), NodeConfirms: quorumOf(req.NodeConfirms), Timeout: defaultTimeout,
		},
	})
	if err != nil {
		return err
	}
	return c.send(riakpb.CodeUpdateCounterResponse, &riakpb.CounterResponse{Value: describeValue(updated.Fetched.Value).Counter})
}

// updateValue tries again after any passing failure, since a repeat by the client would count twice.
func (c *conn) updateValue(update service.Update) (updated service.Updated, err error) {
	update.Repeatable = true
	err = c.persist(update.Options.Timeout, always, func(left time.Duration) (err error) {
		update.Options.Timeout = left
		updated, err = c.request.Update(c.running, update)
		return err
	})
	return updated, c.rewordDatatype(err, update.Key, update.Op.Kind)
}

// rewordDatatype gives the errors of a fetch, or of an update of some kind, Riak's texts.
func (c *conn) rewordDatatype(err error, key object.Key, kind datatype.Kind) error {
	e, ok := errors.AsType[*service.Error](err)
	if !ok {
		return err
	}
	switch e.Kind {
	case service.NotFound:
		return reword(e, e.Kind, "Error no bucket type `<<\"%s\">>`", key.Type)
	case service.NoDatatype:
		return reword(e, e.Kind, "Bucket datatype 'undefined' is not a supported type")
	case service.NoCounters:
		return reword(e, e.Kind, `"Counters require bucket property 'allow_mult=true'"`)
	case service.WrongDatatype:
		ofBucket, _ := c.cfg.Service.Datatype(key.Type, key.Bucket) // the update has found it
		return reword(e, e.Kind, "Operation type is `%s` but  bucket type is `%s`.", kind, ofBucket)
	case service.NotPresent:
		return reword(e, e.Kind, `{precondition,{not_present,<<"%.200s">>}}`, e.Missing.Name)
	}
	return err
}
