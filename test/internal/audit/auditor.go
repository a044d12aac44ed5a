package audit

import (
	"fmt"
	"slices"
	"time"

	"github.com/kvd/kvd/internal/cluster/peer"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/object"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/test/internal/history"
	"github.com/kvd/kvd/test/internal/workload"
	"github.com/kvd/kvd/vclock"
)

// rules holds every rule, under the name that its violations get. Each subscribes to the events that it judges.
var rules = map[history.Rule]func(*auditor, report){
	"answer from unsynced state": answersAreDurable,
	"row went back":              rowsOnlyGrow,
	"stale request served":       staleRequestsAreRefused,
	"twin outlived its twin":     twinsDieTogether,
	"cut by a provisional write": provisionalWritesCutNothing,
	"sender not checked":         sendersAreChecked,
	"receipt overlooked":         receiptsAreNotOverlooked,

	"actor reused":               actorsEndWithALoss,
	"fallback minted wrongly":    fallbacksMintOnceAndOnlyIfSloppy,
	"unfounded floor":            floorsAreFounded,
	"not first in its second":    firstsInASecondAreFirst,
	"value destroyed unseen":     blindWritesDestroyNothing,
	"write changed on its way":   writesKeepTheirOrigin,
	"stamp too early":            stampsFollowContexts,
	"delete stamped wrongly":     deletesFollowWhatTheyFind,
	"not-applied write minted":   refusedWritesHaveNoDot,
	"answer without a quorum":    answersRestOnQuorums,
	"read showed too much":       readsHideWhatTheyMust,
	"page without a quorum":      pagesRestOnQuorums,
	"try minted without asking":  triesAskFirst,
	"forgotten try not admitted": forgottenTriesAreRivals,
	"retry never announced":      retriesAreAnnouncedByOrigins,
	"announcement disowned":      announcementsAreEffects,
	"removal retried wrongly":    retriedRemovalsRepeatTheFirst,
	"data type replaced plainly": plainWritesSpareDataTypes,

	"promise broken":             promisesHold,
	"forgotten ballot taken":     forgottenBallotsAreRefused,
	"vote after a loss":          lossesEndVoting,
	"applied before chosen":      onlyTheLastVoteChooses,
	"judged before settling":     chosenProposalsComeFirst,
	"swept request proposed":     sweepsVoidWhatTheyPass,
	"unfounded proposal":         proposalsFollowFromAnswers,
	"verdict without a quorum":   verdictsRestOnQuorums,
	"proposed write not owned":   proposersAdmitWhatTheyProposed,
	"agreed write dated wrongly": agreedWritesAreDatedByTheirFence,
	"takeover dated wrongly":     takeoversAreDated,

	"hint kept past a fence": fencesDeliverHints,
	"exchange left a row":    sweepsSpreadEveryRow,
	"forgot too soon":        horizonsTrailBySweep,
}

// A report notes a violation by a process, or by the cluster if that is nil. The key may be zero.
type report func(p *process, key object.Key, format string, args ...any)

// An auditor replays a run. Its fields say how things stood just after the present event.
type auditor struct {
	hooks
	history history.History
	// now counts from the history's zero, and seq counts events. The first of those at this time was instant.
	now          time.Duration
	seq, instant int

	// states holds each epoch that some node has shown. Swept and horizon are the latest of theirs.
	states         map[ring.Epoch]*ring.State
	swept, horizon vclock.Time
	// processes holds all that have run as a node, oldest first.
	processes map[ring.NodeID][]*process
	// dots holds every write that has been seen, and values the twins of each by its name in the history.
	dots   map[keyedDot]bool
	values map[string][]object.Sibling
	// ownCopies holds what nodes have read from themselves, by digest.
	ownCopies map[uint64]*wire.Found

	zero       time.Time
	violations []history.Violation
}

func newAuditor(h history.History, zero time.Time) *auditor {
	a := &auditor{
		hooks: newHooks(), history: h, zero: zero, states: map[ring.Epoch]*ring.State{},
		processes: map[ring.NodeID][]*process{}, dots: map[keyedDot]bool{}, values: map[string][]object.Sibling{},
		ownCopies: map[uint64]*wire.Found{},
	}
	a.subscribe(dropRules)
	a.onExempt, a.onMessage = a.onMessage, map[topic]hook[call]{}
	a.subscribe(rules)
	return a
}

func (a *auditor) subscribe(rules map[history.Rule]func(*auditor, report)) {
	for name, subscribe := range rules {
		subscribe(a, func(p *process, key object.Key, format string, args ...any) {
			if slices.ContainsFunc(a.violations, func(v history.Violation) bool { return v.Rule == name }) {
				return
			}
			who := "the cluster"
			if p != nil {
				who = p.name
			}
			detail := fmt.Sprintf("at %.6f %s %s", a.now.Seconds(), who, fmt.Sprintf(format, a.readable(args)...))
			a.violations = append(a.violations, history.Violation{Key: pathOf(key), Rule: name, Detail: detail})
		})
	}
}

// readable counts hybrid times from the history's zero.
func (a *auditor) readable(args []any) []any {
	for i, arg := range args {
		if t, ok := arg.(vclock.Time); ok && t != 0 {
			args[i] = fmt.Sprintf("%.9f", t.Wall().Sub(a.zero).Seconds())
		}
	}
	return args
}

// pathOf returns a key's name in the history.
func pathOf(key object.Key) string {
	if key == (object.Key{}) {
		return ""
	}
	return workload.Key{Type: key.Type, Bucket: key.Bucket, Name: key.Name}.Path()
}

func (a *auditor) replay(e event) {
	a.seq++
	if now := e.at.Sub(a.zero); now != a.now {
		a.now, a.instant = now, a.seq
	}
	switch what := e.what.(type) {
	case opening:
		a.open(e.process, what)
	case group:
		a.sync(e.process, what)
	case *peer.Passage:
		a.pass(e.process, what)
	case history.Op:
		if !what.Followed {
			a.onOp.call(what)
		}
	case history.Page:
		a.onPage.call(what)
	}
}

func (a *auditor) pass(p *process, m *peer.Passage) {
	if p.id == 0 {
		p.id, a.processes[m.Self] = m.Self, append(a.processes[m.Self], p)
	}
	if m.State != nil && m.State.Epoch() > p.epoch() {
		a.adopt(p, m.State)
	}
	if m.Sent {
		a.noteHeader(p, m.Header)
		if store, ok := m.Body.(*wire.Store); ok && !exempt(store.Key) {
			a.noteCopy(sighting{p, store.Key, store.Copy.Object, store})
		}
	}
	a.converse(p, m)
}
