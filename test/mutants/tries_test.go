package mutants

const lateRetry = "TestALateRetryDoesNotUndoTheConditionalWriteThatReplacedItsValue"

// No try of a keyed last-write-wins write undoes a conditional write that has replaced another.
var tryMutants = []mutant{{
	name:  "retry-not-announced",
	edits: []edit{{"coordinator/lookup.go", "g.rival > 0 && !ask.Announce", "false"}},
	pkg:   requests, scenario: lateRetry, symptom: wrongRead,
}, {
	name:  "announced-retry-called-not-applied",
	edits: []edit{{"coordinator/lookup.go", "p.mayApply = true, true", "p.mayApply = true, false"}},
	pkg:   requests, scenario: "TestARetryThatHasAnnouncedItselfDoesNotSayNotApplied", symptom: "got 503 not-applied",
}, {
	name:  "owner-with-a-gap-denies-a-receipt",
	edits: []edit{{"vnode/serve.go", "cmp.Or(gap, v.checkWhole()); err != nil", "cmp.Or(gap, v.checkWhole()); false"}},
	pkg:   requests, scenario: "TestAnOwnerThatHasLostAReceiptDoesNotLetARetryUndoALaterWrite", symptom: "want 503",
}, {
	name:  "agreed-write-ignores-retries",
	edits: []edit{{"coordinator/judge.go", "p.retried, ", ""}},
	pkg:   requests, scenario: lateRetry, symptom: wrongRead,
}, {
	name:  "restart-forgets-tries",
	edits: []edit{{"vnode/host.go", "if h.resumed {", "if false {"}},
	pkg:   requests, scenario: lateRetry, symptom: wrongRead,
}, {
	name:  "retry-announced-before-it-has-missed",
	edits: []edit{{"vnode/tries.go", "if !m.Announce {", "if false {"}},
	pkg:   requests, scenario: "TestARetryThatFindsItsReceiptCostsNoPlainWrite", symptom: wrongRead,
}, {
	name:  "write-back-reports-no-retry",
	edits: []edit{{"coordinator/proposer.go", "p.retried = max(p.retried, stored.Retried)", ""}},
	pkg:   requests, scenario: "TestARetryThatIsAnnouncedDuringABallotDoesNotUndoIt", symptom: wrongRead,
}, {
	name:  "overtaken-try-keeps-its-stamp",
	edits: []edit{{"coordinator/lookup.go", "*stamp = max(*stamp, g.rival); {", "{"}},
	pkg:   requests, scenario: "TestATryThatWasOvertakenByItsRetryDoesNotLetThatUndoAConditionalWrite", symptom: wrongRead,
}, {
	name:  "tries-stay-behind",
	edits: []edit{{"handoff/exchange.go", "s.cfg.Host.MissedTries(p, their.Tried)", ""}},
	pkg:   requests, scenario: "TestARetryAfterAMoveDoesNotUndoAConditionalWrite", symptom: wrongRead,
}, {
	name:  "agreed-write-trusts-a-provisional-one",
	edits: []edit{{"coordinator/proposer.go", "p.retried = e.clock()", ""}},
	pkg:   requests, scenario: "TestARetryOfAProvisionalWriteDoesNotUndoAConditionalWrite", symptom: wrongRead,
}, {
	name: "vnode-loses-a-try-unawares",
	edits: []edit{
		{"vnode/tries.go", "t.forgot, t.pending = t.latestLocked(), ", "t.pending = "},
		{"vnode/damage.go", "v.tries.forget(v.cfg.Clock.Now())", ""},
	},
	pkg: replica, scenario: "TestATryThatTheVnodeHasForgottenIsStillARival", symptom: "the rival is",
}}
