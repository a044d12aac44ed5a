package pbapi

import (
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/pbapi/riakpb"
)

func (c *conn) listBuckets() error {
	var req riakpb.ListBucketsRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	bucketType, paging := string(req.Type), service.Paging{Timeout: timeoutOf(req.GetTimeout())}
	return c.list(listing{
		bucketType: bucketType, timeout: paging.Timeout,
		search: func(emit func([]service.Entry) error) (string, error) {
			return c.request.Buckets(c.whileConnected(), bucketType, paging, emit)
		},
		code: riakpb.CodeListBucketsResponse, stream: req.GetStream(), results: listedNames, end: endOfNames,
	})
}

func (c *conn) listKeys() error {
	var req riakpb.ListKeysRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	q := service.Query{Type: string(req.Type), Bucket: string(req.Bucket), Paging: service.Paging{Timeout: timeoutOf(req.GetTimeout())}}
	return c.list(listing{
		bucketType: q.Type, timeout: q.Timeout, search: c.search(q),
		code: riakpb.CodeListKeysResponse, stream: true, results: listedNames, end: endOfNames,
	})
}

func (c *conn) queryIndex() error {
	var req riakpb.IndexRequest
	if err := c.receive(&req); err != nil {
		return err
	}
	q, err := queryOf(&req)
	if err != nil {
		return err
	}
	results := matchedKeys
	if req.GetReturnTerms() && req.GetKind() == riakpb.IndexRequest_RANGE && q.HasTerms() {
		results = matchedTerms
	}
	return c.list(listing{
		bucketType: q.Type, timeout: q.Timeout, search: c.search(q),
		code: riakpb.CodeIndexResponse, stream: req.GetStream(), results: results, end: endOfMatches,
	})
}

func queryOf(req *riakpb.IndexRequest) (service.Query, error) {
	q := service.Query{
		Type: string(req.Type), Bucket: string(req.Bucket), Index: string(req.Index), TermRegex: string(req.TermRegex),
		Paging: service.Paging{MaxResults: int(req.GetMaxResults()), Continuation: string(req.Continuation), Timeout: timeoutOf(req.GetTimeout())},
	}
	switch kind := req.GetKind(); {
	case q.Index == "":
		return q, refuse("the query names no index")
	case strings.EqualFold(q.Index, service.BucketIndex):
	case kind == riakpb.IndexRequest_EQUAL && len(req.Term) == 0:
		return q, refuse("Invalid equality query undefined")
	case kind == riakpb.IndexRequest_EQUAL:
		q.Low, q.High = string(req.Term), string(req.Term)
	case kind != riakpb.IndexRequest_RANGE:
		return q, refuse("the query's kind is %d; it must be 0 for a term, or 1 for a range", kind)
	case req.RangeMin == nil || len(req.RangeMax) == 0:
		return q, refuse("Invalid range query: it needs a range_min, and a range_max that is not empty")
	default:
		q.Low, q.High = string(req.RangeMin), string(req.RangeMax)
	}
	return q, nil
}

func (c *conn) search(q service.Query) search {
	return func(emit func([]service.Entry) error) (string, error) {
		return c.request.Query(c.whileConnected(), q, emit)
	}
}

func namesOf(entries []service.Entry) [][]byte {
	names := make([][]byte, len(entries))
	for i, e := range entries {
		names[i] = []byte(e.Name)
	}
	return names
}

func listedNames(entries []service.Entry) proto.Message {
	return &riakpb.ListResponse{Names: namesOf(entries)}
}

func endOfNames(_ string, done *bool) proto.Message { return &riakpb.ListResponse{Done: done} }

func matchedKeys(entries []service.Entry) proto.Message {
	return &riakpb.IndexResponse{Keys: namesOf(entries)}
}

func matchedTerms(entries []service.Entry) proto.Message {
	results := make([]*riakpb.Pair, len(entries))
	for i, e := range entries {
		results[i] = &riakpb.Pair{Key: []byte(e.Term), Value: []byte(e.Name)}
	}
	return &riakpb.IndexResponse{Results: results}
}

func endOfMatches(continuation string, done *bool) proto.Message {
	return &riakpb.IndexResponse{Continuation: optional(continuation), Done: done}
}
