package protocols

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kvd/kvd"
	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/test/kvdtest"
)

// The limits of the cluster under test.
const maxValueBytes, maxSiblings = 1 << 10, 3

// The bucket types that the cases use. The first has no siblings.
const plain, multi, brief = "", "multi", "brief"

func newCluster(t *testing.T, nodes int) *kvdtest.Cluster {
	cluster := kvdtest.New(t, nodes, kvdtest.WithConfig(func(_ int, cfg *kvd.Config) {
		cfg.Partitions, cfg.MaxValueBytes, cfg.MaxSiblings = 8, maxValueBytes, maxSiblings
	}))
	must(t, cluster.Client(0).SetProps(t.Context(), client.Bucket{Type: multi}, nil))
	must(t, cluster.Client(0).SetProps(t.Context(), client.Bucket{Type: brief}, client.Props{"ttl": 60}))
	return cluster
}

// A session runs operations on one key, through one protocol.
type session struct {
	*testing.T
	ctx      context.Context
	cluster  *kvdtest.Cluster
	protocol protocol
	key      client.Key
	options  client.Options
}

func newSession(t *testing.T, cluster *kvdtest.Cluster, p protocol, bucketType string) session {
	return session{T: t, ctx: t.Context(), cluster: cluster, protocol: p, key: client.Bucket{Type: bucketType, Name: "b"}.Key(t.Name())}
}

func (s session) with(options client.Options) session {
	s.options = options
	return s
}

func (s session) at(key client.Key) session {
	s.key = key
	return s
}

func (s session) via(p protocol) session {
	s.protocol = p
	return s
}

func text(s string) client.Value { return client.Value{Data: []byte(s)} }

func put(value client.Value, context string) client.Op {
	return client.Op{Verb: client.OpPut, Value: value, Context: context}
}

func remove(context string) client.Op { return client.Op{Verb: client.OpDelete, Context: context} }

func keyed(op client.Op) client.Op {
	op.IdempotencyKey = "7f3a"
	return op
}

func ifAbsent(op client.Op) client.Op {
	op.IfAbsent = true
	return op
}

func ifMatch(etag string, op client.Op) client.Op {
	op.IfMatch = &etag
	return op
}

var get = client.Op{Verb: client.OpGet}

// fails runs an operation, and checks its status, its outcome and a phrase of its cause.
func (s session) fails(op client.Op, status int, outcome error, phrase string) answer {
	s.Helper()
	op.Key = s.key
	a := s.protocol.do(s.ctx, op, s.options)
	if a.status == someStatus && status != 0 {
		a.status = status
	}
	if a.status != status || !errors.Is(a.outcome, outcome) || !strings.Contains(a.cause, phrase) {
		s.Fatalf("%s through %s: %d (%v) %q, want %d (%v) %q", op.Verb, s.protocol.name, a.status, a.outcome, a.cause, status, outcome, phrase)
	}
	return a
}

func (s session) succeeds(op client.Op) answer {
	s.Helper()
	return s.fails(op, 0, nil, "")
}

func (s session) conflicts(op client.Op) {
	s.Helper()
	if a := s.fails(op, 412, client.ErrNotApplied, "the key"); a.written != (client.Written{}) {
		s.Fatalf("through %s a refused write has %+v", s.protocol.name, a.written)
	}
}

// holds checks the key's values, oldest first.
func (s session) holds(want ...string) answer {
	s.Helper()
	if len(want) == 0 {
		return s.fails(get, 404, client.ErrNotFound, "not found")
	}
	a := s.succeeds(get)
	var got []string
	for _, v := range a.Values {
		got = append(got, string(v.Data))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("through %s the key holds %q, want %q", s.protocol.name, got, want)
	}
	return a
}

// refuses checks that a put fails, and leaves the value before it in place.
func (s session) refuses(value client.Value, status int, phrase string) {
	s.Helper()
	s.succeeds(put(text("before"), ""))
	s.fails(put(value, ""), status, client.ErrNotApplied, phrase)
	s.holds("before")
}
