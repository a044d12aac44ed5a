package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/kvd/kvd/test/internal/history"
)

// Sets holds the keys of a Run's sets: one of the data type, and one in a map. Each type must have the datatype of its name.
var Sets = []Key{{Type: "set", Bucket: "members", Name: "s"}, {Type: "map", Bucket: "members", Name: "m"}}

// additionsPerMember is how often each member is added, in a row.
const additionsPerMember = 2

// changeSet adds to a set, removes from it, or reads it. Removals carry a context of any age, or none.
func (s *Session) changeSet(key Key) {
	cfg, seen := &s.run.cfg, s.seen[Target{Key: key}]
	s.writes++
	try, q := history.SetOp{Op: history.Op{Kind: history.Put, Write: fmt.Sprintf("%d.%d", s.id, s.writes)}}, pick(s.random, cfg.Quorums)
	var o Options
	switch choice := s.random.IntN(20); {
	case choice < 4:
		if s.pause() {
			s.readSet(key, q)
		}
		return
	case choice < 13 || len(seen.bodies) == 0:
		try.Member = fmt.Sprint("m", s.run.additions.Add(1)/additionsPerMember)
	default:
		try.Kind, try.Member = history.Delete, pick(s.random, seen.bodies)
		if latest := fmt.Sprint("m", s.run.additions.Load()/additionsPerMember); choice < 15 {
			try.Member = latest
		}
		if choice > 15 {
			try.Basis, o.Context = seen.op, seen.context
		}
		if choice == 19 && key.Type == "map" {
			try.Member = ""
		}
	}
	if s.random.Float64() < cfg.Keyed {
		o.IdempotencyKey = try.Write
	}
	s.retry(o, func(s *Session) (history.Op, Response) { return s.sendSetOp(try, key, q, o) })
}

// addMember makes one try to add a member of its own.
func (s *Session) addMember(key Key) {
	s.writes++
	name := fmt.Sprintf("%d.%d", s.id, s.writes)
	s.sendSetOp(history.SetOp{Op: history.Op{Kind: history.Put, Write: name}, Member: name}, key, Default, Options{})
}

func (s *Session) readSet(key Key, q Quorum) bool {
	op, r := s.sendSetOp(history.SetOp{Op: history.Op{Kind: history.Get}}, key, q, Options{})
	if op.Outcome == history.OK {
		s.seen[Target{Key: key}] = sight{op: op.ID, context: r.Context, bodies: op.Values}
	}
	return op.Outcome == history.OK
}

func bodyOf(op history.SetOp, key Key, context string) string {
	body := fmt.Sprintf(`"add":%q`, op.Member)
	if op.Kind == history.Delete {
		body = fmt.Sprintf(`"remove":%q`, op.Member)
	}
	if op.Member == "" {
		body = `"remove":"field_set"`
	} else if key.Type == "map" {
		body = `"update":{"field_set":{` + body + `}}`
	}
	if context != "" {
		body += fmt.Sprintf(`,"context":%q`, context)
	}
	return "{" + body + "}"
}

// sendSetOp is send for a set.
func (s *Session) sendSetOp(op history.SetOp, key Key, q Quorum, o Options) (history.Op, Response) {
	method, body := http.MethodGet, ""
	if op.Kind != history.Get {
		method, body = http.MethodPost, bodyOf(op, key, o.Context)
	}
	o.Context, o.Header = "", http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	r, sent := s.request(&op.Op, key, q, o, func(ctx context.Context, client Client, o Options) (Response, error) {
		r, err := client.Do(ctx, method, key.bucketPath()+"/datatypes/"+key.Name, body, o)
		if strings.Contains(r.Body, "not_present") {
			r.Status = http.StatusConflict // Riak's 500 would pass for a failure that is worth a retry
		}
		if err == nil && r.Status == http.StatusOK {
			op.Values, r.Context, err = parseSet(r.Body, key)
		}
		return r, err
	})
	if !sent {
		return op.Op, r
	}
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	op.ID = len(s.run.setOps) + 1
	s.run.setOps = append(s.run.setOps, op)
	return op.Op, r
}

func parseSet(body string, key Key) (members []string, context string, err error) {
	var found struct {
		Value   json.RawMessage
		Context string
	}
	if err := json.Unmarshal([]byte(body), &found); err != nil {
		return nil, "", err
	}
	if key.Type == "set" {
		err = json.Unmarshal(found.Value, &members)
		return members, found.Context, err
	}
	var fields map[string][]string
	err = json.Unmarshal(found.Value, &fields)
	return fields["field_set"], found.Context, err
}

// Sets returns the keys of those that are used.
func (r *Run) Sets() (used []Target) {
	for i := 0; i < len(Sets) && r.cfg.Collecting > 0; i++ {
		used = append(used, Target{Key: Sets[i]})
	}
	return used
}

// insistOnSets reads every set from a majority of its owners.
func (s *Session) insistOnSets() error {
	for _, target := range s.run.Sets() {
		if err := s.insistOn("read "+target.String(), func() bool { return s.readSet(target.Key, Strict) }); err != nil {
			return err
		}
	}
	return nil
}
