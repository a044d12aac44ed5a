package mutants

const (
	typeRules  = "object/datatype"
	miscounted = `counts -?\d+, want`
	wrongValue = "the value is"
)

// An update of a data type counts once, and a removal drops what it has seen.
var datatypeMutants = []mutant{{
	name: "fold-without-agreement",
	edits: []edit{{"coordinator/fold.go", "p.ask.Fold = true", `
		r, _ := c.Get(ctx, Read{Key: key, ID: w.ID, Raw: true, Quorums: ownersMajority, Timeout: foldTimeout})
		w.Condition, w.Context, w.Quorums, w.Timeout = nil, new(r.Object.Context()), ownersMajority, foldTimeout
		if w.Content, _ = datatype.Fold(r.Object); w.Content != nil { _, err = c.Put(ctx, w) }
		if true { return err }`}},
	pkg: requests, scenario: "TestTwoOwnersThatFoldAtOnceCountEachIncrementOnce", symptom: miscounted,
}, {
	name:  "plain-delete-replaces-a-counter",
	edits: []edit{{"coordinator/lookup.go", "p.needsContext && found.Context.Typed", "false"}},
	pkg:   requests, scenario: "TestADeleteIsNotUndoneByAFoldThatHadBegun", symptom: miscounted,
}, {
	name:  "plain-context-replaces-a-counter",
	edits: []edit{{"internal/service/write.go", "p.write.Context.Typed", "false"}},
	pkg:   requests, scenario: "TestADeleteThroughAnOwnerThatLacksTheCounterRemovesIt", symptom: miscounted,
}, {
	name:  "fallbacks-take-any-backlog",
	edits: []edit{{"vnode/hints.go", "datatype.CheckBacklog(old, next)", "datatype.CheckBacklog(old, old)"}},
	pkg:   requests, scenario: "TestFallbacksAloneTakeNoMoreThanTheBacklog", symptom: "one more gave",
}, {
	name:  "retried-removal-reads-afresh",
	edits: []edit{{"internal/service/update.go", "result.Applied && !p.write.Agreed", "false"}},
	pkg:   requests, scenario: "TestARetriedRemovalSparesWhatWasAddedAfterItsFirstTry", symptom: "the set has",
}, {
	name:  "retried-removal-relies-on-its-first-try",
	edits: []edit{{"internal/service/update.go", "p.write.Content = siblings[first].Content", "change.With(datatype.Context{}); p.write.Content = change.Content()"}},
	pkg:   requests, scenario: "TestARemovalWhoseRetryFindsTheFirstTryOnOneOwnerIsNotLost", symptom: "the set has",
}, {
	name:  "retried-removal-takes-an-unseen-try-for-folded",
	edits: []edit{{"internal/service/update.go", "case found.Replaced:", "case found.Applied:"}},
	pkg:   requests, scenario: "TestARemovalWhoseFirstTryLandsDuringItsRetryIsNotLost", symptom: "the set has",
}, {
	name:  "tries-of-a-removal-are-twins",
	edits: []edit{{"internal/service/update.go", "p.write.Keyed && !ask.Quorums.Sloppy", "false"}},
	pkg:   requests, scenario: "TestAFoldThatOverlapsARetriedRemovalDoesNotUndoIt", symptom: "the set has .* and had",
}, {
	name:  "agreed-updates-are-not-folded",
	edits: []edit{{"coordinator/queue.go", "p.foldDue && p.failure == nil", "false"}},
	pkg:   requests, scenario: "TestKeyedRemovalsAreFoldedAndKeepTheLimits", symptom: "the updates are folded",
}, {
	name:  "plain-cut-replaces-a-counter",
	edits: []edit{{"vnode/mint.go", "s.LastWriteWins && old.Object.Typed()", "false"}},
	pkg:   requests, scenario: "TestALateLastWriteWinsPutReplacesAFoldedCounter", symptom: miscounted,
}, {
	name:  "repeat-draws-a-new-key",
	edits: []edit{{"internal/service/update.go", "cmp.Or(r.repetition.idempotencyKey, id.String())", "cmp.Or(id.String())"}},
	pkg:   protobuf, scenario: "TestAnUpdateThatFailsHalfwayCountsOnce", symptom: "frame 0 is",
}, {
	name:  "repeat-forgets-its-sum",
	edits: []edit{{"internal/service/update.go", "r.repetition.carrier = carrier", "_ = carrier"}},
	pkg:   protobuf, scenario: "TestIncrementsThatFailTogetherCountOnceEach", symptom: "frame 0 is",
}, {
	name:  "only-the-first-twin-removes",
	edits: []edit{{"object/datatype/state.go", "if u.Removes() {", "if u.Removes() && !slices.ContainsFunc(updates[:i], func(t object.Sibling) bool { return t.Stamp.Request == sibling.Stamp.Request }) {"}},
	pkg:   typeRules, scenario: "TestTheFirstTryOfARemovalDoesNotUndoItsRetry", symptom: wrongValue,
}, {
	name:  "expired-update-joins-a-later-value",
	edits: []edit{{"object/datatype/state.go", "i >= expired", "i >= 0*expired"}},
	pkg:   typeRules, scenario: "TestAnUpdateThatHadExpiredDoesNotJoinALaterValue", symptom: wrongValue,
}, {
	name:  "fold-forgets-a-tags-request",
	edits: []edit{{"object/datatype/tag.go", "if t.total != (total{}) {", "if true {"}},
	pkg:   typeRules, scenario: "TestARemovalThatSawOnlyTwinsDropsThemThroughAnyNumberOfFolds", symptom: wrongValue,
}, {
	name:  "fold-joins-a-tag-that-may-have-a-twin",
	edits: []edit{{"object/datatype/tag.go", "!latest || t.request == 0", "!latest || true"}},
	pkg:   typeRules, scenario: "TestARemovalThatSawATwinSparesAnEarlierAdditionThatItMissed", symptom: wrongValue,
}, {
	name:  "fold-joins-a-new-count",
	edits: []edit{{"object/datatype/tag.go", "t.folded || superseded", "true || superseded"}},
	pkg:   typeRules, scenario: "TestACounterThatIsRemovedAndUsedAgainStartsAfreshThoughAFoldMissedTheRemoval", symptom: wrongValue,
}, {
	name:  "fold-keeps-every-actor",
	edits: []edit{{"object/datatype/tag.go", "len(tags) <= maxTags", "true"}},
	pkg:   typeRules, scenario: "TestAValueDoesNotGrowWithItsActors", symptom: "has grown",
}, {
	name:  "twins-count-twice",
	edits: []edit{{"object/datatype/state.go", "applied[sibling.Stamp.Request] = true", ""}},
	pkg:   typeRules, scenario: "TestTwinsCountOnce", symptom: wrongValue,
}, {
	name:  "fold-forgets-an-early-removal",
	edits: []edit{{"object/datatype/snapshot.go", "pending: s.pending, updated", "updated"}},
	pkg:   typeRules, scenario: "TestARemovalThatIsFoldedBeforeTheAdditionThatItSawStillDropsIt", symptom: wrongValue,
}, {
	name:  "removal-spares-the-twin",
	edits: []edit{{"object/datatype/context.go", "listed || ", "listed && false || "}},
	pkg:   typeRules, scenario: "TestARemovalThatSawOneTwinDropsTheOther", symptom: wrongValue,
}}
