package mutants

const (
	// notRefused is the complaint about a conditional write that won, though another had.
	notRefused = "want 412"
	notOutbid  = "want a refusal with code"
)

// The rules of the agreement on a key's conditional writes.
var agreementMutants = []mutant{{
	name:  "condition-not-finished-first",
	edits: []edit{{"coordinator/proposer.go", "case unsettled && last.Open():", "case unsettled && last.Open():\n\t\tp.propose(e)\n\tcase false:"}},
	pkg:   requests, scenario: "TestAChosenWriteIsFinishedBeforeAnotherIsJudged", symptom: notRefused,
}, {
	name:  "applied-on-one-owner-is-settled",
	edits: []edit{{"coordinator/proposer.go", "case unsettled:", "case false:"}},
	pkg:   requests, scenario: "TestARefusalIsNotForgottenWhileOnlyOneOwnerHasAppliedIt", symptom: notRefused,
}, {
	name:  "retry-judged-again",
	edits: []edit{{"coordinator/proposer.go", "p.decide(p.found.Receipts)", "0"}},
	pkg:   requests, scenario: "TestARetryOfAReplacedConditionalWriteSucceedsWithNoEffect", symptom: "got 412",
}, {
	name:  "refusal-not-agreed",
	edits: []edit{{"coordinator/judge.go", "if verdict == object.Passed {", "if verdict != object.Passed { w.decided = new(verdict.Dot(p.ballot)); continue } else {"}},
	pkg:   requests, scenario: "TestARefusedWriteThatOneOwnerHadAcceptedNeverTakesEffect", symptom: "got 412",
}, {
	name:  "refusal-leaves-no-receipt",
	edits: []edit{{"vnode/merge.go", "slices.Concat(in.Receipts, in.Slot.Receipts)", "slices.Concat(in.Receipts)"}},
	pkg:   requests, scenario: "TestADelayedTryOfARefusedCreateHasNoEffect", symptom: wrongRead,
}, {
	name:  "try-outlives-its-receipt",
	edits: []edit{{"coordinator/queue.go", "w.Write.Began <= p.swept", "false"}},
	pkg:   requests, scenario: "TestATryThatArrivesAfterItsRefusalIsForgottenHasNoEffect", symptom: wrongRead,
}, {
	name:  "judged-without-write-back",
	edits: []edit{{"coordinator/proposer.go", "return !a.Copy.Object.Equal(p.found.Object)", "return false"}},
	pkg:   requests, scenario: "TestWhatARefusalSawIsShownFromThenOn", symptom: wrongRead,
}, {
	name:  "promise-ignored",
	edits: []edit{{"vnode/agree.go", "ballot < v.promises[key].ballot || ", ""}},
	pkg:   requests, scenario: "TestAnOwnerAcceptsNoBallotBelowOneThatItHasPromisedOrAccepted", symptom: notRefused,
}, {
	name:  "accepted-ballot-ignored",
	edits: []edit{{"vnode/agree.go", "ballot < r.Slot.AcceptedAt() || ", ""}},
	pkg:   requests, scenario: "TestAnOwnerAcceptsNoBallotBelowOneThatItHasPromisedOrAccepted", symptom: notRefused,
}, {
	name:  "restart-forgets-promises",
	edits: []edit{{"vnode/agree.go", "max(v.run.Load().began, v.forgotPromises)", "v.forgotPromises"}},
	pkg:   requests, scenario: "TestARestartDoesNotUndoAPromise", symptom: "want one winner",
}, {
	name:  "promise-outruns-the-stored-clock",
	edits: []edit{{"vnode/agree.go", "h.cfg.Clock.Reserve(ctx, m.Ballot)", "ctx.Err()"}},
	pkg:   "vnode", scenario: "TestAPromiseHoldsWhenTheVnodeForgetsIt", symptom: notOutbid,
}, {
	name:  "evicted-promise-forgotten",
	edits: []edit{{"vnode/agree.go", "v.promises, v.forgotPromises = nil, v.cfg.Clock.Now()", "v.promises = nil"}},
	pkg:   "vnode", scenario: "TestAPromiseHoldsWhenTheVnodeForgetsIt", symptom: notOutbid,
}, {
	name:  "new-owner-takes-old-ballots",
	edits: []edit{{"vnode/agree.go", "v.forgotPromises = max(v.forgotPromises, now)", ""}},
	pkg:   "vnode", scenario: "TestARefilledVnodeRefusesBallotsThatOthersMayHaveOutbid", symptom: notOutbid,
}, {
	name:  "one-ballot-for-two-proposers",
	edits: []edit{{"vnode/agree.go", "last.proposer != m.Proposer", "false"}},
	pkg:   "vnode", scenario: "TestABallotIsPromisedToOneProposerOnly", symptom: notOutbid,
}, {
	name:  "promise-shows-syncing-state",
	edits: []edit{{"vnode/agree.go", "err == nil && unsynced != nil", "false"}},
	pkg:   "vnode", scenario: "TestAPromiseShowsOnlyWhatIsDurable", symptom: "wait for the disk",
}, {
	name:  "slots-stay-behind",
	edits: []edit{{"vnode/exchange.go", ", Slot: r.Slot}", "}"}},
	pkg:   requests, scenario: "TestAChosenWriteMovesWithItsPartition", symptom: notRefused,
}, {
	name:  "damaged-owner-agrees",
	edits: []edit{{"vnode/agree.go", "case r.Damaged:", "case false:"}},
	pkg:   requests, scenario: "TestAKeyThatAllOwnersHaveLostIsNotTakenForAbsent", symptom: "want 503",
}, {
	name:  "lost-object-leaves-no-gap",
	edits: []edit{{"vnode/damage.go", "; !onlySummary {", "; !onlySummary && len(lost) == 0 {"}},
	pkg:   requests, scenario: "TestAMendedOwnerDoesNotDenyAWriteThatWasItsOwnReceipt", symptom: "want 503",
}, {
	name:  "lost-vote-still-counts",
	edits: []edit{{"vnode/exchange.go", "v.forgotPromises = max(v.forgotPromises, m.Forgot)", ""}},
	pkg:   requests, scenario: "TestAVoteThatHasBeenLostDoesNotMakeTwoWinners", symptom: "both creates succeeded",
}, {
	name:  "agreed-write-stamped-after-a-later-sweep",
	edits: []edit{{"coordinator/judge.go", "proposal.Ballot = p.ballot", "proposal.Ballot, p.swept = p.ballot, vclock.Time(e.state.Swept())"}},
	pkg:   requests, scenario: "TestASweepThatEndsDuringABallotDoesNotLoseAPlainWrite", symptom: wrongRead,
}, {
	name:  "finished-write-called-not-applied",
	edits: []edit{{"coordinator/proposer.go", "p.markProposed(chosen)", ""}, {"coordinator/proposer.go", "p.markProposed(proposal)", "if p.newValue != nil { p.markProposed(proposal) }"}},
	pkg:   requests, scenario: "TestARetryThatAppliesItsWriteDoesNotSayNotApplied", symptom: "not-applied",
}, {
	name:  "lost-receipt-leaves-no-gap",
	edits: []edit{{"vnode/damage.go", "c.markGap()", ""}},
	pkg:   requests, scenario: "TestAnOwnerThatHasLostAReceiptDoesNotDenyItsVerdict", symptom: "want 503",
}, {
	name:  "owner-with-a-gap-shows-a-twin",
	edits: []edit{{"vnode/serve.go", "err != nil && !m.Probe", "err != nil && false"}},
	pkg:   healing, scenario: "TestAnOwnerThatHasLostAReceiptDoesNotVouchForATwin", symptom: "want 503",
}, {
	name:  "owner-with-a-gap-takes-a-twin-back",
	edits: []edit{{"vnode/serve.go", ", v.checkTwins(result.row.Object)", ""}},
	pkg:   healing, scenario: "TestAnOwnerThatHasLostAReceiptDoesNotVouchForATwin", symptom: "want 503",
}, {
	name:  "restart-forgets-a-gap",
	edits: []edit{{"vnode/host.go", ", h.loadGaps()", ""}},
	pkg:   requests, scenario: "TestAnOwnerThatHasLostAReceiptDoesNotDenyItsVerdict", symptom: "want 503",
}, {
	name:  "old-copy-agrees",
	edits: []edit{{"vnode/agree.go", "v.checkCaughtUp(), ", ""}},
	pkg:   requests, scenario: "TestAnOldCopyDoesNotDenyWhatItAccepted", symptom: "got 204 .* want 503",
}, {
	name:  "agreed-write-stamped-now",
	edits: []edit{{"coordinator/judge.go", "p.stampAfter(o) + 1", "max(p.ballot, p.stampAfter(o)+1)"}},
	pkg:   requests, scenario: "TestAPlainWriteThatBeganBeforeAConditionalOneAndEndsAfterItIsNotLost", symptom: wrongRead,
}, {
	name:  "agreed-write-stamped-before-the-sweep",
	edits: []edit{{"coordinator/judge.go", "p.swept, ", ""}},
	pkg:   "coordinator", scenario: "TestAnAgreedWriteIsStampedJustAfterAllThatItMustBeat", symptom: "a forgotten tombstone",
}, {
	name:  "agreed-write-dated-by-its-stamp",
	edits: []edit{{"object/condition.go", "VerdictOf(s.Dot) == Passed", "false"}},
	pkg:   requests, scenario: "TestAConditionalWriteIsDatedByWhenItWasMade", symptom: "Last-Modified is",
}, {
	name:  "condition-adds-a-sibling",
	edits: []edit{{"coordinator/judge.go", "m.Write.Sibling, o.Clock", "m.Write.Sibling, vclock.Clock{}"}},
	pkg:   requests, scenario: "TestAConditionalWriteReplacesItsContextOrElseWhatItJudged", symptom: wrongRead,
}, {
	name:  "sweep-voids-nothing",
	edits: []edit{{"coordinator/queue.go", "max(p.settled, p.swept)", "p.settled"}},
	pkg:   requests, scenario: "TestASweepVoidsAProposalThatWasNeverApplied", symptom: "got 412",
}, {
	name:  "floor-under-an-open-slot",
	edits: []edit{{"vnode/mint.go", "return s.Open() || ", "return !s.Open() && "}},
	pkg:   requests, scenario: "TestASweepDoesNotKillAWriteThatIsBeingFinished", symptom: wrongRead,
}, {
	name:  "floor-under-a-later-refusal",
	edits: []edit{{"vnode/mint.go", "s.AcceptedAt() > mark &&", "false &&"}},
	pkg:   requests, scenario: "TestASweepDoesNotKillAFinishedWriteThatOneOwnerHasMissed", symptom: wrongRead,
}, {
	name:  "agreed-write-stamped-before-its-context",
	edits: []edit{{"coordinator/judge.go", "!o.Clock.Includes(replaces)", "false"}},
	pkg:   requests, scenario: "TestAConditionalWriteBeatsWhatItsContextCovers", symptom: "got 404",
}, {
	name:  "delete-ties-with-an-agreed-write",
	edits: []edit{{"coordinator/lookup.go", "found.Context.Timestamp >= p.write.Began", "false"}},
	pkg:   requests, scenario: "TestASwapDoesNotUndoADeleteThatBeganBeforeTheirValue", symptom: wrongRead,
}, {
	name:  "lost-application-still-counts",
	edits: []edit{{"vnode/serve.go", "m.Purpose == wire.Agreed &&", "false &&"}},
	pkg:   requests, scenario: "TestAnAppliedCopyThatHasBeenLostDoesNotMakeTwoWinners", symptom: "both creates succeeded",
}, {
	name:  "slots-never-forgotten",
	edits: []edit{{"vnode/layout.go", "r.Slot != nil && int64(r.Slot.Ballot) < state.Horizon()", "false"}},
	pkg:   requests, scenario: "TestAKeyThatWasOnlyRefusedLeavesNothingBehind", symptom: "no owner has a row",
}, {
	name:  "voter-applies-before-the-last-vote",
	edits: []edit{{"coordinator/proposer.go", "votes.answerers()", "nil"}},
	pkg:   "coordinator", scenario: "TestOneProposalPassesOneWriteAndRefusesItsRivals", symptom: `got \["AcceptKey a" "AcceptKey b"`,
}, {
	name:  "one-vote-chooses-during-a-move",
	edits: []edit{{"coordinator/proposer.go", "len(placement.Next) == 0 && ", ""}},
	pkg:   "coordinator", scenario: "TestNoVoteAppliesAProposalDuringAMoveOrWhileAnOwnerIsDown", symptom: `got \["AcceptKey a"\]`,
}, {
	name:  "former-owners-vote-counts",
	edits: []edit{{"coordinator/round.go", "r.plannedIn != 0 &&", "false &&"}},
	pkg:   "coordinator", scenario: "TestAVoteOfFormerOwnersChoosesNothing", symptom: `want \["done"\]`,
}, {
	name:  "winner-never-yields",
	edits: []edit{{"internal/node/handle.go", "n.coordinator.NoteRival(key)", ""}},
	pkg:   requests, scenario: "TestAnOwnerThatAlwaysWinsYieldsToASlowFirstOwner", symptom: "not the first owner",
}, {
	name:  "no-wait-for-contenders",
	edits: []edit{{"coordinator/queue.go", "min(2*took, maxGatherPause)", "0"}},
	pkg:   requests, scenario: "TestARefusedClientThatReturnsAtOnceSharesTheNextBallot", symptom: "the proposer did not wait",
}}
