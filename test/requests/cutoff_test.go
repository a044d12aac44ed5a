package requests

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/internal/stage"
)

// soon is the client's patience, as long again for a node to try its peers, and a little for the next node.
const soon = 1200 * time.Millisecond

// inTurn makes the first host that a client picks stand for the first of the nodes, and so on.
type inTurn struct {
	s     *script
	nodes []int

	mu    sync.Mutex
	hosts []string
}

func (r *inTurn) RoundTrip(req *http.Request) (*http.Response, error) {
	r.mu.Lock()
	if !slices.Contains(r.hosts, req.URL.Host) {
		r.hosts = append(r.hosts, req.URL.Host)
	}
	host := strings.TrimPrefix(r.s.URL(r.nodes[slices.Index(r.hosts, req.URL.Host)]), "http://")
	r.mu.Unlock()
	req = req.Clone(req.Context())
	req.URL.Host, req.Host = host, host
	return r.s.HTTP.Transport.RoundTrip(req)
}

type clientCall = func(context.Context, *client.Client, client.Key) error

// callThrough makes a call with a Go client that tries the nodes in this order, and has no time for a second round.
func (s *script) callThrough(nodes []int, call clientCall) (took time.Duration, err error) {
	return (&inTurn{s: s, nodes: nodes}).call(call)
}

func (r *inTurn) call(call clientCall) (took time.Duration, err error) {
	s, cfg := r.s, client.Config{HTTPClient: &http.Client{Transport: r}, RetryFor: time.Nanosecond}
	for _, i := range r.nodes {
		cfg.URLs = append(cfg.URLs, s.URL(i))
	}
	c, err := client.New(cfg)
	s.require(err == nil, "no client: %v", err)
	began := time.Now()
	err = call(s.t.Context(), c, client.Bucket{Name: s.key.Bucket}.Key(s.key.Name))
	return time.Since(began), err
}

func addV(ctx context.Context, c *client.Client, key client.Key) error {
	return c.Add(ctx, key, client.Value{Data: []byte("v")})
}

func createV(ctx context.Context, c *client.Client, key client.Key) error {
	_, err := c.Create(ctx, key, client.Value{Data: []byte("v")})
	return err
}

func TestTheGoClientSoonLeavesANodeThatIsCutOff(t *testing.T) {
	get := func(ctx context.Context, c *client.Client, key client.Key) error {
		_, err := c.Get(ctx, key)
		return err
	}
	list := func(ctx context.Context, c *client.Client, key client.Key) (err error) {
		for _, err = range c.Keys(ctx, client.KeyQuery{Bucket: key.Bucket}) {
			continue
		}
		return err
	}
	for name, side := range map[string][]int{"an owner": {ownerA}, "an outsider": {outsider}, "most members but one owner": {ownerA, outsider, otherOutsider}} {
		for how, write := range map[string]clientCall{"add": addV, "create": createV} {
			t.Run(name+"/"+how, func(t *testing.T) {
				setup{nodes: 5}.playInBothModes(t, func(s *script) {
					for i, call := range []clientCall{write, get, list} {
						// The node has only just heard from its peers.
						_, _ = s.callThrough(side[:1], list)
						s.Partition(side...)
						took, err := s.callThrough([]int{side[0], ownerB}, call)
						s.require(err == nil && took < soon, "call %d got %v after %s, want success within %s", i, err, took, soon)
						s.mendSplit()
					}
					s.shows(ownerA, "r=all", "v") // once, though the first node may have minted it too
				})
			})
		}
	}
}

func TestANodeThatIsCutOffSaysWhatBecameOfTheWriteThatItGaveUp(t *testing.T) {
	// An owner mints a sibling at once. A keyed write that is last-write-wins first asks a majority.
	for m, want := range map[mode]error{siblings: client.ErrUnknown, lastWriteWins: client.ErrNotApplied} {
		setup{nodes: 3, mode: m}.play(t, func(s *script) {
			s.Partition(ownerA)
			s.Crash(ownerC)
			_, err := s.callThrough([]int{ownerA, ownerB}, addV)
			s.require(errors.Is(err, want), "in %s mode got %v, want %v", m, err, want)
			if errors.Is(want, client.ErrNotApplied) {
				s.requireAbsentAt(ownerA)
			}
		})
	}
}

func TestTheGoClientStaysWithASlowNodeThatReachesItsPeers(t *testing.T) {
	setup{nodes: 3, mode: siblings}.play(t, func(s *script) {
		const slow = 3 * time.Second
		for _, i := range firstOwners {
			time.AfterFunc(slow, s.Machine(i).Disk.Hold())
		}
		turns := &inTurn{s: s, nodes: firstOwners}
		took, err := turns.call(addV)
		s.require(err == nil && took >= slow && len(turns.hosts) == 1, "got %v after %s at %d nodes, want one try", err, took, len(turns.hosts))
	})
}

func TestANodeThatIsCutOffStillServesASloppyWrite(t *testing.T) {
	setup{nodes: 5, sloppy: true}.playInBothModes(t, func(s *script) {
		s.Partition(outsider, otherOutsider)
		// Finding that out takes the client's time for retries.
		s.Net.Freeze(stage.Name(ownerC))
		defer s.Net.Thaw(stage.Name(ownerC))
		_, err := s.callThrough([]int{outsider, ownerC}, addV)
		s.require(err == nil, "the write got %v", err)
	})
}
