package pbapi

import (
	"time"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

func (c *conn) get() error {
	var req riakpb.GetRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	read := service.Read{Key: keyOf(req.Type, req.Bucket, req.Key), Options: service.Options{
		R: quorumOf(req.R), PR: quorumOf(req.Pr), NodeConfirms: quorumOf(req.NodeConfirms), Timeout: timeoutOf(req.GetTimeout()),
		BasicQuorum: req.BasicQuorum, NotFoundOK: req.NotfoundOk, SloppyQuorum: req.SloppyQuorum,
	}}
	found, err := c.find(read)
	switch {
	case err != nil:
		return err
	case len(found.Values) == 0 && !req.GetDeletedVclock():
		return c.send(riakpb.CodeGetResponse, nil)
	case len(found.Values) > 0 && service.SameVersion(read.Key, contextOf(req.IfModified), found.Context):
		return c.send(riakpb.CodeGetResponse, &riakpb.GetResponse{Unchanged: new(true)})
	}
	return c.sendValues(riakpb.CodeGetResponse, &riakpb.GetResponse{Vclock: vclockOf(found.Context)}, found.Values, req.GetHead())
}

// find reads a key, which need not have a value.
func (c *conn) find(read service.Read) (found service.Found, err error) {
	err = c.persist(read.Options.Timeout, always, func(left time.Duration) (err error) {
		read.Options.Timeout = left
		found, err = c.request.Get(c.running, read)
		return err
	})
	return found, c.unlessAbsent(err, read.Key.Type)
}

func (c *conn) preflist() error {
	var req riakpb.PreflistRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	key := keyOf(req.Type, req.Bucket, req.Key)
	list, err := c.request.Preflist(key)
	if err != nil {
		return noSuchType(err, key.Type)
	}
	var response riakpb.PreflistResponse
	add := func(nodes []string, primary bool) {
		for _, node := range nodes {
			item := &riakpb.PreflistResponse_Item{Partition: new(int64(list.Partition)), Node: []byte(node), Primary: &primary}
			response.Items = append(response.Items, item)
		}
	}
	add(list.Owners, true)
	add(list.Fallbacks, false)
	return c.send(riakpb.CodePreflistResponse, &response)
}
