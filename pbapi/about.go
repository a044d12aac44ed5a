package pbapi

import (
	"github.com/kvd/kvd/pbapi/riakpb"
)

const (
	// riakVersion is that of the API which kvd follows. Riak's clients choose their features by it.
	riakVersion      = "3.0.16"
	maxClientIDBytes = 1 << 10
)

// ping fails while the node is not ready, like every request that is admitted. Clients use it to choose among nodes.
func (c *conn) ping() error { return c.send(riakpb.CodePingResponse, nil) }

func (c *conn) serverInfo() error {
	return c.send(riakpb.CodeServerInfoResponse, &riakpb.ServerInfoResponse{Node: []byte(c.cfg.Name()), ServerVersion: []byte(riakVersion)})
}

func (c *conn) getClientID() error {
	return c.send(riakpb.CodeGetClientIDResponse, &riakpb.ClientID{Id: c.clientID})
}

// setClientID only remembers the ID, as Riak does. It is also where a client asks for additions.
func (c *conn) setClientID() error {
	var req riakpb.ClientID
	if err := c.receive(&req); err != nil {
		return err
	}
	if len(req.Id) > maxClientIDBytes {
		return refuse("the client ID has %d bytes; the limit is %d", len(req.Id), maxClientIDBytes)
	}
	c.clientID, c.additions = req.Id, req.GetAdditions()
	return c.send(riakpb.CodeSetClientIDResponse, nil)
}
