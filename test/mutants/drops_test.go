package mutants

const (
	dropTests    = "test/drops"
	replicaTests = "vnode"
)

// Nothing from before a drop may show after it, and nothing from after it may be lost.
var dropMutants = []mutant{{
	name:  "dropped-row-is-read",
	edits: []edit{{"vnode/generations.go", "r.Object.Generation >= g {", "r.Object.Generation >= g || r.exists() {"}},
	pkg:   replicaTests, scenario: "TestADroppedObjectIsGoneBeforeItIsReaped", symptom: `holds \["old"\]`,
}, {
	name:  "dropped-index-row-is-listed",
	edits: []edit{{"vnode/scan.go", "r.state.LastDrop() == 0", "true"}},
	pkg:   replicaTests, scenario: "TestADroppedObjectIsGoneBeforeItIsReaped", symptom: "dropped keys are listed",
}, {
	name:  "index-row-lacks-its-generation",
	edits: []edit{{"vnode/index.go", "edit(term, next.Generation, &facts)", "edit(term, 0, &facts)"}},
	pkg:   dropTests, scenario: "TestADropRemovesItsBucketAloneAndTheNameCanBeUsedAgain", symptom: "/keys finds",
}, {
	name:  "type-drop-spares-its-buckets",
	edits: []edit{{"ring/generation.go", "Scope{Type: scope.Type}", "scope"}},
	pkg:   ringTests, scenario: "TestADropRaisesTheGenerationOfItsScopeAlone", symptom: "is in generation",
}, {
	name:  "dropped-copy-is-acknowledged",
	edits: []edit{{"vnode/merge.go", "in.Object.Generation != old.Object.Generation", "false"}},
	pkg:   dropTests, scenario: "TestACopyFromBeforeADropIsNotAcknowledged", symptom: "want status 503",
}, {
	name: "forward-joins-the-new-generation",
	edits: []edit{
		{"vnode/mint.go", "w.Generation != old.Object.Generation", "false"},
		{"coordinator/hop.go", "e.generation = m.Write.Generation", "e.generation = e.state.Generation(m.Write.Key.Scope())"},
	},
	pkg: dropTests, scenario: "TestAForwardFromBeforeADropIsRefused", symptom: "has come back",
}, {
	name:  "proposal-joins-the-new-generation",
	edits: []edit{{"coordinator/queue.go", "w.Write.Generation != e.generation", "false"}},
	pkg:   dropTests, scenario: "TestAProposalFromBeforeADropIsRefused", symptom: `want \[\]`,
}, {
	name:  "dropped-proposal-is-accepted",
	edits: []edit{{"vnode/agree.go", "m.Slot.Object.Generation != old.Object.Generation", "false"}},
	pkg:   replicaTests, scenario: "TestRequestsOfAnEarlierGenerationAreRefused", symptom: "want a refusal",
}, {
	name:  "dropped-slot-admits-lower-ballots",
	edits: []edit{{"vnode/generations.go", "max(v.forgotPromises, old.Slot.AcceptedAt())", "max(v.forgotPromises, 0)"}},
	pkg:   replicaTests, scenario: "TestADroppedSlotGoesOnRefusingLowerBallots", symptom: "want a refusal",
}, {
	name:  "reaping-leaves-no-receipt",
	edits: []edit{{"vnode/generations.go", "s.Keyed || object.VerdictOf(s.Dot) == object.Passed", "false"}},
	pkg:   dropTests, scenario: "TestAKeyedRetryFromBeforeADropBringsNothingBack", symptom: "want status 410",
}, {
	name:  "dropped-receipt-is-ignored",
	edits: []edit{{"vnode/generations.go", "return receipts.dropped != nil ||", "return false ||"}},
	pkg:   dropTests, scenario: "TestARetryOfAWriteThatWasReplacedBeforeADropBringsNothingBack", symptom: "want status 410",
}, {
	name:  "sibling-retry-crosses-a-drop",
	edits: []edit{{"coordinator/put.go", "p.maySkipLookup = !w.LastWriteWins &&", "if !w.LastWriteWins {\np.lookup = nil\n}\np.maySkipLookup = false &&"}},
	pkg:   dropTests, scenario: "TestAKeyedRetryFromBeforeADropBringsNothingBack", symptom: "want status 410",
}, {
	name:  "conditional-retry-crosses-a-drop",
	edits: []edit{{"coordinator/proposer.go", "slices.Contains(p.dropped, w.id())", "false"}},
	pkg:   dropTests, scenario: "TestAConditionalRetryFromBeforeADropIsNotJudgedAgain", symptom: "want status 410",
}, {
	name:  "write-that-may-have-applied-starts-again",
	edits: []edit{{"coordinator/generations.go", " && !err.MayHaveApplied", ""}},
	pkg:   dropTests, scenario: "TestAWriteThatWasReadBeforeADropDoesNotStartAgain", symptom: "want status 503",
}, {
	name:  "drop-answers-before-the-owners-know",
	edits: []edit{{"internal/admin/drop.go", "if !outnumber(state, unaware) {", "if true {"}},
	pkg:   dropTests, scenario: "TestADropFailsUntilMostOwnersOfEveryKeyHaveIt", symptom: "want status 503",
}, {
	name:  "repeated-drop-drops-again",
	edits: []edit{{"ring/generation.go", "e.Dropped != 0 && e.DropID == id", "false"}},
	pkg:   dropTests, scenario: "TestARepeatedDropSparesWhatWasWrittenSince", symptom: `want \["new"\]`,
}, {
	name:  "dropped-hint-is-kept",
	edits: []edit{{"handoff/hints.go", "hint.Copy.Object.Generation < state.Generation(hint.Key.Scope())", "false"}},
	pkg:   dropTests, scenario: "TestAHintFromBeforeADropIsDiscarded", symptom: "until the hint is gone",
}, {
	name:  "dropped-type-is-not-reaped",
	edits: []edit{{"vnode/reap.go", "return prefix[:len(prefix)-1]", "return prefix"}},
	pkg:   replicaTests, scenario: "TestReapingGoesOnAfterARestartAndSparesOtherBuckets", symptom: "after reaping there is",
}, {
	name:  "dropped-receipt-is-never-forgotten",
	edits: []edit{{"vnode/purge.go", "trim(r.stored())", "trim(r)"}},
	pkg:   replicaTests, scenario: "TestReapingGoesOnAfterARestartAndSparesOtherBuckets", symptom: "outlast a sweep",
}, {
	name:  "damage-outlasts-a-drop",
	edits: []edit{{"vnode/generations.go", "r.record = record{Object: object.Object{Generation: g}}", "r.record = record{Object: object.Object{Generation: g}, Damaged: r.Damaged}"}},
	pkg:   dropTests, scenario: "TestADropEndsTheDamageOfItsKeys", symptom: "is damaged",
}, {
	name:  "damage-after-a-drop-passes-for-dropped",
	edits: []edit{{"vnode/damage.go", "Generation: c.v.generation(r.key)", "Generation: 0"}},
	pkg:   dropTests, scenario: "TestAKeyThatIsLostAfterADropStaysDamaged", symptom: "want status 503",
}}
