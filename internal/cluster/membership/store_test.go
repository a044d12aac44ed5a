package membership

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/storage/meta"
)

func TestTheStoredStateIsTheLatestAcrossSnapshots(t *testing.T) {
	c := newElectorate(t, 0).voters[0]
	db, state, snapshots := c.cfg.DB, c.State(), 0
	const changes = 40
	for n := range changes {
		next := must(state.WithProps(ring.Scope{Bucket: fmt.Sprint(n % 7)}, map[string]string{"k": fmt.Sprint(n, strings.Repeat("v", minLogBytes/8))}))
		switch n % 10 {
		case 3:
			next = must(next.SetReplicas(1 + n/10))
		case 6:
			next = must(next.WithProps(ring.Scope{Bucket: "1"}, nil))
		}
		if err := saveAfter(t.Context(), db, state, next); err != nil {
			t.Fatal(err)
		}
		if must(meta.Load[logHead](db, meta.StateLog)).Rows == 0 {
			snapshots++
		}
		wantState(t, must(Load(db)), next)
		state = next
	}
	if snapshots < 2 || snapshots > changes/8 {
		t.Fatalf("%d changes made %d snapshots", changes, snapshots)
	}
}

func TestALogThatLacksARowIsNotTakenForAShorterOne(t *testing.T) {
	db := newElectorate(t, 0).voters[0].cfg.DB
	if err := meta.Save(t.Context(), db, meta.StateLog, logHead{Rows: 1}); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(db); err == nil || !strings.Contains(err.Error(), "statelog/0") {
		t.Fatalf("got %v", err)
	}
}

func TestAStateThatWasChosenInFormatOneIsInstalledAfterAnUpgrade(t *testing.T) {
	type accept struct {
		Ballot wire.Ballot
		State  *ring.State
	}
	type record struct {
		Cluster  ring.ClusterID
		Epoch    ring.Epoch
		Promised wire.Ballot
		Accepted *accept
	}
	e := newElectorate(t, 0)
	base, ballot := e.voters[0].State(), wire.Ballot{Round: 4, Node: 2}
	chosen := must(addBucket("chosen")(base))
	for _, c := range e.voters[1:] {
		if err := meta.Save(t.Context(), c.cfg.DB, meta.Acceptor, record{base.Cluster(), chosen.Epoch(), ballot, &accept{ballot, chosen}}); err != nil {
			t.Fatal(err)
		}
		upgraded := must(Open(c.cfg, c.State())).acceptor
		if upgraded.Promised != ballot || upgraded.Accepted.Ballot != ballot || upgraded.Accepted.Delta == nil {
			t.Fatalf("the vote was lost: %+v", upgraded)
		}
		_ = c.storing.Do(t.Context(), func() error { c.acceptor = upgraded; return nil })
	}
	want := must(addBucket("later")(chosen))
	wantState(t, must(e.voters[0].Propose(t.Context(), addBucket("later"))), want)
	wantState(t, must(Load(e.voters[0].cfg.DB)), want)
}
