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
	edits: []edit{{"vnode/mint.go", "old.Object.Typed() && ", "false && "}},
	pkg:   requests, scenario: "TestADeleteIsNotUndoneByAFoldThatHadBegun", symptom: miscounted,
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
