package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kvd/kvd/internal/base/budget"
	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
)

const (
	// maxExchanges is how many partitions one job works on at once.
	maxExchanges = 8
	// A source gets firstTimeout to answer. A batch may hold a very large object,
	// so it is asked again with longer ones, up to lastTimeout.
	firstTimeout = time.Second
	lastTimeout  = 64 * time.Second
	// The memory for the batches of all exchanges that may hold a large object.
	mediumPullMemory = 32 << 20
	largePullMemory  = 48 << 20
)

var (
	errDown    = errors.New("it is down")
	errBehind  = errors.New("it is starting, or has yet to catch up after being started from an old copy of its data")
	errDamaged = errors.New("it has a damaged record that has yet to be mended; its status names the key")
)

// ask calls a source, again for as long as it is silent but seems up.
func ask[R wire.Message](ctx context.Context, hub *peer.Hub, source ring.NodeID, request wire.Message, longest time.Duration) (reply R, err error) {
	for timeout := firstTimeout; ; timeout *= 2 {
		if hub.Down(source) {
			return reply, errDown
		}
		reply, err = peer.Call[R](ctx, hub, source, request, timeout)
		if !errors.Is(err, peer.ErrSilent) || timeout >= longest {
			return reply, err
		}
	}
}

// An observer hears of each batch's size, and of a wait for one that is getting long.
type observer func(size int, stall error)

func (s *Service) countRepaired(size int, _ error) { s.repaired.Add(int64(size)) }

// A damageRule says what an exchange does about the source's damaged records.
type damageRule uint8

const (
	// awaitMending ends the exchange with errDamaged.
	awaitMending damageRule = iota
	// inheritDamage marks the keys as damaged here too, and so leaves them to mend.
	inheritDamage
)

// afterLoss begins the exchanges of a node that has lost rows of some partitions. It must be
// called after all their other owners have answered a message, so that the present time is
// later than every ballot for which this node has voted.
//
// Say that this node accepted a proposal and lost it, and that the request to accept it is
// still on its way to owner C. The exchange with C finds nothing. If C then accepted, the
// proposer would count a majority of which only C remembers. So C must refuse from now on.
func (s *Service) afterLoss(partitions []ring.Partition) *wire.Compare {
	return &wire.Compare{Partitions: partitions, Forgot: s.cfg.Clock.Now()}
}

// exchange makes one pass over some partitions. If it returns nil, this node
// durably holds all that the source held of them when it began. So it does after
// errBehind, but the source may then have lacked writes that it had acknowledged.
func (s *Service) exchange(ctx context.Context, source ring.NodeID, compare *wire.Compare, rule damageRule, observe observer) error {
	theirs, err := ask[*wire.Roots](ctx, s.cfg.Hub, source, compare, 2*firstTimeout)
	if err != nil {
		return s.about(source, err)
	}
	ours, err := s.cfg.Host.Roots(ctx, compare)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(maxExchanges)
	var behind error
	for _, p := range compare.Partitions {
		their, theyHold := theirs.Roots[p]
		our, weHold := ours.Roots[p]
		if their.Behind {
			behind = errBehind
		}
		s.cfg.Host.MissedTries(p, their.Tried)
		if theyHold && weHold && their.Digests == our.Digests && !their.Damaged {
			continue
		}
		group.Go(func() error {
			if !theyHold || !weHold {
				return fmt.Errorf("partition %d has changed owners", p)
			}
			pass := pass{Service: s, source: source, partition: p, rule: rule, observe: observe}
			return pass.run(ctx)
		})
	}
	return s.about(source, cmp.Or(group.Wait(), behind))
}

// A pass is the exchange of one partition whose roots differ.
type pass struct {
	*Service
	source    ring.NodeID
	partition ring.Partition
	rule      damageRule
	observe   observer
	// damaged says that the source has damage which this node has not taken over.
	damaged bool
}

func (p *pass) run(ctx context.Context) error {
	for section := range wire.Section(wire.Sections) {
		request := &wire.GetLeaves{Partition: p.partition, Section: section}
		theirs, err := ask[*wire.Leaves](ctx, p.cfg.Hub, p.source, request, 4*firstTimeout)
		if err != nil {
			return err
		}
		ours, err := p.cfg.Host.Leaves(ctx, request)
		if err != nil {
			return err
		}
		c := cursor{wire.Range{Exchange: p.cfg.Random.Uint64(), Partition: p.partition, Section: section, Leaves: differing(ours, theirs)}}
		for !c.done() {
			start, served := time.Now(), p.cfg.Host.Served()
			size, err := p.pull(ctx, &c, theirs.MaxBytes, ours.MaxBytes)
			if err == nil && size > 0 && p.cfg.Host.Served() > served {
				err = p.pacer.rest(ctx, size, time.Since(start))
			}
			if err == nil {
				err = p.throttle(ctx, size)
			}
			if err != nil {
				return err
			}
		}
	}
	if p.damaged {
		return errDamaged
	}
	return nil
}

// pull fetches and merges one batch, and returns its size. No row of the
// source's has more than theirMax bytes, and none of this node's more than ourMax.
func (p *pass) pull(ctx context.Context, c *cursor, theirMax, ourMax int) (int, error) {
	var memory budget.Reservation
	defer memory.Release()
	if largest := max(theirMax, ourMax); largest > budget.Small {
		if err := p.memory.Reserve(ctx, &memory, largest); err != nil {
			return 0, err
		}
	}
	began, err := p.cfg.Clock.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer p.cfg.Clock.End(began)
	request, err := p.cfg.Host.Offer(ctx, c.left)
	if err != nil {
		return 0, err
	}
	request.MaxBytes = theirMax
	batch, err := ask[*wire.Rows](ctx, p.cfg.Hub, p.source, request, 2*firstTimeout)
	if errors.Is(err, peer.ErrSilent) {
		p.observe(0, p.about(p.source, err))
		batch, err = ask[*wire.Rows](ctx, p.cfg.Hub, p.source, request, lastTimeout)
	}
	if err != nil {
		return 0, err
	}
	if err := p.cfg.Host.Merge(ctx, p.partition, batch.Rows, began); err != nil {
		return 0, err
	}
	if err := p.noteDamage(ctx, batch); err != nil {
		return 0, err
	}
	advanced := c.advance(batch)
	if !advanced {
		return 0, errors.New("it answered for another range than was asked")
	}
	size := 0
	for _, row := range batch.Rows {
		size += row.Size()
	}
	p.observe(size, nil)
	return size, nil
}

func (p *pass) noteDamage(ctx context.Context, batch *wire.Rows) error {
	p.damaged = p.damaged || batch.Corrupt
	if len(batch.Damaged) == 0 {
		return nil
	}
	if p.rule == inheritDamage {
		return p.cfg.Host.Distrust(ctx, p.partition, batch.Damaged)
	}
	p.damaged = true
	return nil
}
