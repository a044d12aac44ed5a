package httpapi

import (
	"context"
	"strconv"
	"time"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
)

// giveUpIfCutOff honours the header by which a client says that it has other nodes to ask. Once the request
// has taken that long, its time is up as soon as this node finds itself cut off. It then fails just as
// after its timeout, and so with the true outcome, which a client that merely hung up would never learn.
//
// Unless there is an error, stop must be called.
func (c *call) giveUpIfCutOff() (stop func(), err error) {
	if c.r.Header[api.PatienceHeader] == nil {
		return func() {}, nil
	}
	text, err := c.singleHeader(api.PatienceHeader)
	if err != nil {
		return nil, err
	}
	most := service.MaxTimeout.Milliseconds()
	ms, err := strconv.ParseInt(text, 10, 64)
	if err != nil || ms < 1 || ms > most {
		return nil, badRequest("%s is %.40q; it must be a number of milliseconds from 1 to %d", api.PatienceHeader, text, most)
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	c.r = c.r.WithContext(ctx)
	watched := make(chan struct{})
	timer := time.AfterFunc(time.Duration(ms)*time.Millisecond, func() {
		defer close(watched)
		if c.Admin.AwaitCutOff(ctx) {
			cancel()
		}
	})
	return func() {
		if cancel(); !timer.Stop() {
			<-watched
		}
	}, nil
}
