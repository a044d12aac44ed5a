package workload

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	"github.com/kvd/kvd/pbapi/riakpb"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/pbclient"
)

// burst sends several increments without idempotency keys through one node at once, so that it joins them.
func (s *Session) burst() {
	if !s.pause() {
		return
	}
	q, node, overPB := pick(s.random, s.run.cfg.Quorums), s.nextURL(), s.run.cfg.DialPB != nil && s.random.IntN(3) > 0
	var all sync.WaitGroup
	for range 3 + s.random.IntN(3) {
		other := &Session{run: s.run, ctx: s.ctx, id: s.id, random: rand.New(rand.NewPCG(0, 0)), onlyURL: node}
		try, key := s.nextIncrement()
		all.Go(func() {
			if overPB {
				other.sendCountOverPB(try, key, q)
			} else {
				other.sendCount(try, key, q, Options{})
			}
		})
	}
	all.Wait()
}

// sendCountOverPB sends an increment that the node itself repeats after a failure.
func (s *Session) sendCountOverPB(c history.Count, key Key, q Quorum) {
	_, sent := s.request(&c.Op, key, q, Options{}, func(ctx context.Context, client Client, o Options) (Response, error) {
		socket, err := s.run.cfg.DialPB(ctx, client.URL)
		if err != nil {
			return Response{}, err
		}
		defer func() { _ = socket.Close() }()
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
		return incrementOverPB(socket, key, c.Amount(), o.Query)
	})
	if sent {
		s.run.recordCount(c)
	}
}

// incrementOverPB takes its options, and gives its outcome, in HTTP's terms.
func incrementOverPB(socket net.Conn, key Key, amount int64, query string) (Response, error) {
	options, _ := url.ParseQuery(query)
	number := func(name string) *uint32 {
		if n, err := riakpb.ParseQuorum(options.Get(name)); err == nil {
			return &n
		}
		return nil
	}
	sloppy, _ := strconv.ParseBool(options.Get("sloppy_quorum"))
	conn := pbclient.Over(socket)
	if err := conn.AskForAdditions(); err != nil {
		return Response{Status: http.StatusServiceUnavailable, Outcome: NotApplied, Body: err.Error()}, nil //nolint:nilerr // the increment was not sent
	}
	err := conn.Call(riakpb.CodeUpdateRequest, &riakpb.UpdateRequest{
		Type: []byte("default"), Bucket: []byte(key.Bucket), Key: []byte(key.Name), Op: &riakpb.Op{Counter: &riakpb.CounterOp{Increment: &amount}},
		W: number("w"), Pw: number("pw"), SloppyQuorum: &sloppy, Timeout: number("timeout"),
	}, &riakpb.UpdateResponse{})
	switch failure, refused := errors.AsType[pbclient.Error](err); {
	case refused && failure.GetMayHaveApplied():
		return Response{Status: http.StatusServiceUnavailable, Outcome: Unknown, Body: err.Error()}, nil
	case refused:
		return Response{Status: http.StatusServiceUnavailable, Outcome: NotApplied, Body: err.Error()}, nil
	}
	return Response{Status: http.StatusNoContent, Sloppy: sloppy}, err // the answer does not say whether a fallback counted
}
