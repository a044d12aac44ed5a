package coordinator

import (
	"bytes"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object/index"
	"github.com/kvd/kvd/ring"
)

// scanAllowance is the extra time that a node gets for a seek in each of its partitions.
const scanAllowance = 250 * time.Millisecond

// A scan asks every member for the first index rows of a range, until each
// partition is covered by a majority of its owners: of both sets while it moves.
// When members or owners change, it starts afresh.
type scan struct {
	survey
	ask     wire.Scan
	message *wire.Scan

	// The outcome: every row before the bound through that may exist, in order.
	rows    []candidate
	through []byte
	failure *wire.Refusal
}

// A candidate is a row that some owner has. Unless a majority agrees on it, a read must decide.
type candidate struct {
	index.Row
	position []byte
	agreed   bool
	// sole says that every owner which has the row owes it to a key's only sibling.
	sole bool
}

func (q *scan) start(e *env) {
	q.survey = newSurvey(e)
	members, message := e.state.Members(), q.ask
	// Each node has only its share of the rows. The eighth makes up for an uneven spread.
	message.Limit = 1 + q.ask.Limit*min(e.state.Replicas(), len(members))/len(members)*9/8
	message.Epoch = e.state.Epoch()
	q.message = &message
}

func (q *scan) step(e *env, reply peer.Reply) bool {
	if q.tag == 0 || !e.expired() && e.state.Layout() != q.state.Layout() {
		q.start(e)
	}
	q.take(reply)
	covered, failure := q.cover(e, func(id ring.NodeID, p ring.Partition) bool { return q.answer(id, p) != nil })
	if failure != nil {
		q.failure = failure
		return true
	}
	if covered {
		q.tally()
		return true
	}
	for _, m := range q.state.Members() {
		if c := q.members[m.ID]; c.asks == 0 || c.overdue(e, scanAllowance) {
			c.ask(e)
			e.send(c.id, q.tag, q.message)
		}
	}
	return false
}

// answer returns a node's answer, if it has given one that counts for p.
func (q *scan) answer(id ring.NodeID, p ring.Partition) *wire.Scanned {
	if c := q.members[id]; c != nil {
		if a, ok := c.answer.(*wire.Scanned); ok && !slices.Contains(a.CannotTell, p) {
			return a
		}
	}
	return nil
}

// tally merges the answers as far as all of them reach.
func (q *scan) tally() {
	type vote struct {
		from ring.NodeID
		wire.IndexRow
	}
	var votes []vote
	order := q.ask.Order
	q.through = order.End(q.ask.Range)
	for id, c := range q.members {
		if a, ok := c.answer.(*wire.Scanned); ok {
			q.through = slices.MinFunc([][]byte{q.through, a.Through}, order.Compare)
			for _, row := range a.Rows {
				votes = append(votes, vote{id, row})
			}
		}
	}
	slices.SortFunc(votes, func(a, b vote) int { return order.Compare(a.Position, b.Position) })
	marks := map[ring.NodeID]index.Mark{}
	for len(votes) > 0 && order.Precedes(votes[0].Position, q.through) {
		position := votes[0].Position
		for clear(marks); len(votes) > 0 && bytes.Equal(votes[0].Position, position); votes = votes[1:] {
			marks[votes[0].from] = votes[0].Mark
		}
		if row, err := index.Parse(position); err == nil {
			q.judge(candidate{Row: row, position: position}, marks)
		}
	}
}

// judge keeps a row unless a majority lacks it. During a move only the old owners'
// rows count: a majority of them has every acknowledged write, and the new ones,
// whose copies are unfinished, have vouched that the move is not over.
func (q *scan) judge(row candidate, marks map[ring.NodeID]index.Mark) {
	p := q.state.Locate(row.Key.Hash())
	owners := q.state.Placement(p).Owners
	lacking, having := 0, make([]index.Mark, 0, ring.MaxReplicas)
	for _, id := range owners {
		switch mark, has := marks[id]; {
		case q.answer(id, p) == nil:
		case !has:
			lacking++
		case mark != index.Unsure:
			having = append(having, mark)
		}
	}
	slices.Sort(having)
	for i, majority := 0, len(owners)/2+1; i+majority <= len(having); i++ {
		row.agreed = row.agreed || having[i] == having[i+majority-1]
	}
	row.sole = len(having) > 0 && having[len(having)-1] == index.Sole
	// An owner that sends only a bucket's first row may well have this one too.
	if q.ask.Firsts || lacking <= len(owners)/2 {
		q.rows = append(q.rows, row)
	}
}
