package coordinator

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/object/index"
)

// maxDecidingReads is how many reads one step of a query runs at once.
const maxDecidingReads = 16

// A Query asks for a type's buckets, a bucket's keys, or a range of an index.
// It sees every write that was acknowledged by a majority before it began.
type Query struct {
	// Bucket is empty to list the buckets that hold a value, shorter names first.
	Type, Bucket string
	// Index is empty to list keys, in order of their names.
	Index string
	// Low and High bound an index's terms or a listing's names, and are included.
	// An empty one is no bound.
	Low, High string
	// Prefix narrows a listing of keys.
	Prefix string
	// Order may reverse the entries, which then start from the range's high end.
	Order index.Order
	// Newest reports whether a bucket shows only a key's latest value, as Read.Newest does. Nil means that none does.
	Newest func(bucket string) bool
	// From is where to go on; nil at the start.
	From Cursor
	// Limit bounds the entries of one Page. A step has a bound of its own, which zero asks for.
	Limit int

	ID object.RequestID
	// Timeout bounds each exchange with the owners.
	Timeout time.Duration
}

// A Cursor is a place in a query's order. None can lead a query outside its range.
type Cursor []byte

// A Page is one step of a query. It may be short, even empty, and yet not the last.
type Page struct {
	Entries []Entry
	// Next is nil once the query is complete.
	Next Cursor
}

// An Entry is a bucket, a key, or a key and one of its terms.
type Entry struct {
	Name, Term string
	// Next is the place just after this entry.
	Next Cursor
}

func (q Query) newest(bucket string) bool { return q.Newest != nil && q.Newest(bucket) }

func (q Query) rows() index.Range {
	of := object.Key{Type: q.Type, Bucket: q.Bucket, Name: q.Prefix}
	var all index.Range
	switch {
	case q.Bucket == "":
		all = index.Type(q.Type)
	case q.Index == "":
		all = index.Names(of, q.Low, q.High)
	default:
		all = index.Terms(of, q.Index, q.Low, q.High)
	}
	if q.From == nil {
		return all
	}
	return q.Order.Rest(all, q.From)
}

// Query takes one step. If it cannot cover some partition, it fails.
func (c *Coordinator) Query(ctx context.Context, q Query) (Page, error) {
	if q.Limit <= 0 || q.Limit > wire.MaxScanRows {
		q.Limit = wire.MaxScanRows
	}
	found, err := c.scan(ctx, q)
	if err != nil {
		return Page{}, err
	}
	q.doubtHidden(found.rows)
	subjects, confirm := rowSubjects(found.rows, q.Order), c.hasRow
	if q.Bucket == "" {
		subjects, confirm = bucketSubjects(found.rows, q.Order), c.hasKeys
	}
	page := Page{Next: found.through}
	if len(subjects) > 0 {
		last := subjects[min(len(subjects), q.Limit)-1].entry.Next
		if len(subjects) > q.Limit || q.Order.Compare(last, page.Next) > 0 {
			subjects, page.Next = subjects[:min(len(subjects), q.Limit)], last
		}
	}
	if q.Order.Compare(page.Next, q.Order.End(found.ask.Range)) >= 0 {
		page.Next = nil
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxDecidingReads)
	for i := range subjects {
		if s := &subjects[i]; !s.exists {
			group.Go(func() (err error) {
				s.exists, err = confirm(ctx, q, s.row)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return Page{}, err
	}
	for _, s := range subjects {
		if s.exists {
			page.Entries = append(page.Entries, s.entry)
		}
	}
	return page, nil
}

// doubtHidden leaves it to a read to decide about each row that may be a hidden sibling's.
// Rows are kept for all siblings, since a bucket's mode can change at any time.
func (q Query) doubtHidden(rows []candidate) {
	bucket, newest := "", false
	for i, row := range rows {
		if row.Key.Bucket != bucket {
			bucket, newest = row.Key.Bucket, q.newest(row.Key.Bucket)
		}
		if newest && !row.sole {
			rows[i].agreed = false
		}
	}
}

func (c *Coordinator) scan(ctx context.Context, q Query) (*scan, error) {
	deadline := time.Now().Add(q.Timeout)
	began, err := c.begin(ctx, deadline)
	if err != nil {
		return nil, err
	}
	defer c.cfg.Clock.End(began)
	m := &scan{ask: wire.Scan{Request: q.ID, Range: q.rows(), Order: q.Order, At: began, Limit: max(q.Limit, minScanRows), Firsts: q.Bucket == ""}}
	c.drive(ctx, c.newEnv(deadline), m)
	if m.failure != nil {
		return nil, errorOf(m.failure)
	}
	return m, nil
}

// minScanRows is about as many rows as cost what a step's seeks do anyway. It
// keeps a small page from taking many steps over expired rows.
const minScanRows = 128

// A subject is an entry that a page may get.
type subject struct {
	entry  Entry
	row    index.Row
	exists bool
}

func rowSubjects(rows []candidate, order index.Order) []subject {
	subjects := make([]subject, len(rows))
	for i, r := range rows {
		subjects[i] = subject{Entry{Name: r.Key.Name, Term: r.Term.Value, Next: order.After(r.position)}, r.Row, r.agreed}
	}
	return subjects
}

func bucketSubjects(rows []candidate, order index.Order) []subject {
	var subjects []subject
	for _, r := range rows {
		if n := len(subjects); n == 0 || subjects[n-1].entry.Name != r.Key.Bucket {
			subjects = append(subjects, subject{entry: Entry{Name: r.Key.Bucket, Next: order.End(index.Bucket(r.Key))}, row: r.Row})
		}
		if r.agreed {
			subjects[len(subjects)-1].exists = true
		}
	}
	return subjects
}

func (c *Coordinator) hasRow(ctx context.Context, q Query, row index.Row) (bool, error) {
	result, err := c.Get(ctx, Read{Key: row.Key, ID: q.ID, Newest: q.newest(row.Key.Bucket), Quorums: ownersMajority, Timeout: q.Timeout, Bulk: true})
	return slices.ContainsFunc(result.Values, func(s object.Sibling) bool {
		return row.Term == object.Pair{} || slices.Contains(s.Content.Indexes, row.Term)
	}), err
}

func (c *Coordinator) hasKeys(ctx context.Context, q Query, row index.Row) (bool, error) {
	for keys := (Query{Type: q.Type, Bucket: row.Key.Bucket, Newest: q.Newest, Limit: maxDecidingReads, ID: q.ID, Timeout: q.Timeout}); ; {
		page, err := c.Query(ctx, keys)
		keys.From = page.Next
		if err != nil || len(page.Entries) > 0 || page.Next == nil {
			return len(page.Entries) > 0, err
		}
	}
}
