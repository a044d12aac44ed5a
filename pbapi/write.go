package pbapi

import (
	"cmp"
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

// Riak's words for a condition that does not hold.
const matchFound, modified, notFound = "match_found", "modified", "notfound"

func (c *conn) put() error {
	var req riakpb.PutRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	w, err := writeOf(&req)
	if err != nil {
		return err
	}
	if req.GetIfNotModified() && (w.Context == "" || req.GetIfNoneMatch()) {
		return c.refuseHopeless(&req, w)
	}
	var written service.Written
	err = c.persist(timeoutOf(req.GetTimeout()), repeatOf(w.IdempotencyKey), func(left time.Duration) error {
		w.Options.Timeout = left
		pending, err := c.request.PreparePut(w)
		if err == nil {
			written, err = pending.Commit(c.running, req.Content.Value)
		}
		return err
	})
	if err != nil {
		return rewordPut(err, &req)
	}

	response := &riakpb.PutResponse{Vclock: vclockOf(written.Found.Context)}
	if w.GenerateKey {
		response.Key = []byte(written.Key.Name)
	}
	if c.additions && written.Fence != 0 {
		response.Fence = &written.Fence
	}
	return c.sendValues(riakpb.CodePutResponse, response, written.Found.Values, req.GetReturnHead())
}

func writeOf(req *riakpb.PutRequest) (w service.Write, err error) {
	switch {
	case req.GetAsis():
		return w, refuse("kvd does not store a value asis: it gives every write a version of its own")
	case req.Content.GetDeleted():
		return w, refuse("a put cannot store a tombstone; send a delete")
	}
	w = service.Write{
		Key: keyOf(req.Type, req.Bucket, req.Key), Context: contextOf(req.Vclock), Content: contentOf(req.Content), TTL: service.TTL(req.GetTtl()),
		GenerateKey: req.Key == nil, ReadBack: req.GetReturnBody() || req.GetReturnHead(),
		Options: service.Options{
			W: quorumOf(req.W), DW: quorumOf(req.Dw), PW: quorumOf(req.Pw), NodeConfirms: quorumOf(req.NodeConfirms), SloppyQuorum: req.SloppyQuorum,
		},
	}
	w.IdempotencyKey, err = idempotencyKeyOf(req.IdempotencyKey)
	switch {
	case req.GetIfNoneMatch():
		w.Condition.NoneMatch = []string{service.AnyTag}
	case req.GetIfNotModified():
		// Match is judged first, and so tells a key without a value from one that has changed.
		w.Condition.Match, w.Condition.NotModified = []string{service.AnyTag}, w.Context
	default:
		return w, err
	}
	// Without a key, a second try could be refused for what the first has written.
	w.IdempotencyKey = cmp.Or(w.IdempotencyKey, service.NewID().String())
	return w, err
}

func rewordPut(err error, req *riakpb.PutRequest) error {
	if req.GetIfNoneMatch() {
		err = reword(err, service.ConditionFailed, matchFound)
	}
	err = reword(err, service.ConditionFailed, notFound)
	err = reword(err, service.Modified, modified)
	return noSuchType(err, string(req.Type))
}

// refuseHopeless answers a put whose conditions cannot hold, whatever the key has. A read tells which of them fails.
func (c *conn) refuseHopeless(req *riakpb.PutRequest, w service.Write) error {
	if _, err := c.request.PreparePut(w); err != nil {
		return rewordPut(err, req)
	}
	found, err := c.find(service.Read{Key: w.Key, Options: service.Options{Timeout: timeoutOf(req.GetTimeout())}})
	switch {
	case err != nil:
		return err
	case len(found.Values) == 0:
		return refuse(notFound)
	case req.GetIfNoneMatch():
		return refuse(matchFound)
	}
	return refuse(modified)
}

func (c *conn) delete() error {
	var req riakpb.DeleteRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	idempotencyKey, err := idempotencyKeyOf(req.IdempotencyKey)
	if err != nil {
		return err
	}
	w := service.Write{
		Key: keyOf(req.Type, req.Bucket, req.Key), Context: contextOf(req.Vclock), IdempotencyKey: idempotencyKey,
		Options: service.Options{
			RW: quorumOf(req.Rw), R: quorumOf(req.R), W: quorumOf(req.W), PR: quorumOf(req.Pr), PW: quorumOf(req.Pw), DW: quorumOf(req.Dw),
			SloppyQuorum: req.SloppyQuorum,
		},
	}
	err = c.persist(timeoutOf(req.GetTimeout()), repeatOf(idempotencyKey), func(left time.Duration) error {
		w.Options.Timeout = left
		_, err := c.request.Delete(c.running, w)
		return err
	})
	if err := c.unlessAbsent(err, w.Key.Type); err != nil {
		return err
	}
	return c.send(riakpb.CodeDeleteResponse, nil)
}
