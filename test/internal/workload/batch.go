package workload

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/test/internal/history"
)

// maxInBatch bounds the puts that a client sends together.
const maxInBatch = 4

// A BatchedPut is a text value for PutAll.
type BatchedPut struct {
	Key                            Key
	Value, Context, IdempotencyKey string
	// Terms go into the index that FindTerms queries.
	Terms []string
}

// PutAll sends puts in one batch, with the query's parameters, and gives each the Response that it would have had alone.
// A node runs a batch's first key apart from the rest, so the batch begins with a get that nobody needs.
func (c Client) PutAll(ctx context.Context, puts []BatchedPut, query string) ([]Response, error) {
	ops := []api.Op{{Verb: api.Get, Bucket: "batches", Key: "first", R: "1"}}
	for _, put := range puts {
		content := &api.Content{Value: api.Bytes(put.Value), MediaType: "text/plain", Indexes: map[string][]api.Bytes{}}
		for _, term := range put.Terms {
			content.Indexes[indexName] = append(content.Indexes[indexName], api.Bytes(term))
		}
		ops = append(ops, api.Op{
			Verb: api.Put, Type: api.Bytes(put.Key.Type), Bucket: api.Bytes(put.Key.Bucket), Key: api.Bytes(put.Key.Name),
			Content: content, Context: put.Context, IdempotencyKey: api.Bytes(put.IdempotencyKey),
		})
	}
	body, err := json.Marshal(api.Batch{Ops: ops})
	var whole Response
	if err == nil {
		whole, err = c.Do(ctx, http.MethodPost, "/batch", string(body), Options{Query: query, Header: http.Header{"Content-Type": {"application/json"}}})
	}
	responses := slices.Repeat([]Response{whole}, len(puts))
	if err != nil || !whole.OK() {
		return responses, err
	}
	var answer api.BatchResults
	if err := json.Unmarshal([]byte(whole.Body), &answer); err != nil || len(answer.Results) != len(ops) {
		return responses, fmt.Errorf("%d operations got the answer %.200q", len(ops), whole.Body)
	}
	for i, r := range answer.Results[1:] {
		responses[i] = Response{Status: r.Status, Outcome: string(r.Outcome), Chain: r.Chain, Sloppy: r.Sloppy, RequestID: r.Request, Body: r.Error}
	}
	return responses, nil
}

// OverwriteSeveral is Overwrite of the target and of a few others, in one batch, which is not sent again.
func OverwriteSeveral(s *Session, t Target) {
	targets := []Target{t}
	for range maxInBatch - 1 {
		if other := pick(s.random, s.run.targets); !slices.Contains(targets, other) {
			targets = append(targets, other)
		}
	}
	var puts []draft
	for _, t := range targets {
		puts = append(puts, s.draft(history.Op{Kind: history.Put}, t, s.seen[t], s.padding()))
	}
	if s.pause() {
		s.sendBatch(pick(s.random, s.run.cfg.Quorums), puts...)
	}
}

// sendBatch is send for plain puts to different targets. It returns what became of the last.
func (s *Session) sendBatch(q Quorum, drafts ...draft) (op history.Op, r Response) {
	var puts []BatchedPut
	for _, d := range drafts {
		puts = append(puts, BatchedPut{d.target.Key, d.body, d.options.Context, d.options.IdempotencyKey, d.try.Terms})
	}
	var responses []Response
	trip, sent := s.travel(q, func(ctx context.Context, client Client, query string) (err error) {
		responses, err = client.PutAll(ctx, puts, query)
		return err
	})
	if !sent {
		return op, r
	}
	for i, d := range drafts {
		op, r = d.try, responses[i]
		s.note(&op, d.target.Key, q, trip, r)
		op.Mode = d.target.Mode
		op.ID = s.run.record(op)
	}
	return op, r
}
