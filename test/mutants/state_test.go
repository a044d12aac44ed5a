package mutants

const (
	ringTests       = "ring"
	membershipTests = "internal/cluster/membership"
	stateTests      = "test/state"
)

// Deltas must lead every node to the very state that was chosen.
var stateMutants = []mutant{{
	name:  "voter-does-not-try-the-delta",
	edits: []edit{{"internal/cluster/membership/acceptor.go", "state.Apply(m.Delta); err != nil", "state.Apply(m.Delta); false"}},
	pkg:   membershipTests, scenario: "TestAVoterRefusesADeltaThatItCannotApply", symptom: "the voter accepted",
}, {
	name:  "delta-fits-any-base",
	edits: []edit{{"ring/delta.go", "d.Checksum != next.checksum()", "false"}},
	pkg:   ringTests, scenario: "TestADeltaIsRefusedByAnotherStateOfTheSameEpoch", symptom: "the delta of fork",
}, {
	name:  "wrong-base-is-never-mended",
	edits: []edit{{"internal/cluster/membership/download.go", "errors.Is(err, ring.ErrWrongBase)", "false"}},
	pkg:   membershipTests, scenario: "TestAVoterWithAnotherStateOfTheSameEpochIsOutvotedAndMended", symptom: "was not mended",
}, {
	name:  "history-forgets-silently",
	edits: []edit{{"ring/history.go", "h.start = oldest.epoch", "_ = oldest"}},
	pkg:   ringTests, scenario: "TestAStateOffersNoDeltaThatItCannotMakeWhole", symptom: "lacks changes",
}, {
	name:  "pages-are-not-brought-up-to-date",
	edits: []edit{{"internal/cluster/membership/download.go", "if changed {", "if false {"}},
	pkg:   membershipTests, scenario: "TestAStateThatChangesBetweenItsPagesArrivesWhole", symptom: "download failed|another state",
}, {
	name:  "upgrade-drops-a-vote",
	edits: []edit{{"internal/cluster/membership/store.go", "old.Accepted != nil && ", "false && "}},
	pkg:   membershipTests, scenario: "TestAStateThatWasChosenInFormatOneIsInstalledAfterAnUpgrade", symptom: "the vote was lost",
}, {
	name:  "any-level-is-honoured",
	edits: []edit{{"ring/level.go", "l > MaxLevel", "false"}},
	pkg:   stateTests, scenario: "TestANodeDoesNotStartOnADirectoryOfAHigherLevel", symptom: "was not refused",
}, {
	name:  "member-runs-on-below-the-level",
	edits: []edit{{"internal/cluster/membership/consensus.go", "c.cfg.Stop(err)", ""}},
	pkg:   stateTests, scenario: "TestAMemberStopsRatherThanStoreAStateOfAHigherLevel", symptom: "in vain until n2 stops",
}}
