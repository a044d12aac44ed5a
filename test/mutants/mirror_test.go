package mutants

const (
	mirroring   = "test/mirror"
	wrongTarget = "the target is wrong"
)

// A mirror's target ends equal to its source, and is never anybody else's bucket.
var mirrorMutants = []mutant{{
	name:  "mirror-trusts-its-writes",
	edits: []edit{{"internal/cli/mirror/follow.go", "p.grant(ctx, differing, repairing)", "p.grant(ctx, differing[:0], repairing)"}},
	pkg:   mirroring, scenario: "TestAWriteThatIsRepeatedAfterItsReceiptHasGoneIsUndone", symptom: wrongTarget,
}, {
	name:  "mirror-resumes-the-targets-feed-from-now",
	edits: []edit{{"internal/cli/mirror/follow.go", "m.state.Source.Cursor, m.state.Target.Cursor", "m.state.Source.Cursor, \"now\""}},
	pkg:   mirroring, scenario: "TestAWriteThatLandsAfterItsMirrorWasKilledIsUndone", symptom: wrongTarget,
}, {
	name:  "mirror-only-copies-after-a-gap",
	edits: []edit{{"internal/cli/mirror/follow.go", `sourceSince, targetSince = "", ""`, `sourceSince = ""`}},
	pkg:   mirroring, scenario: "TestAMirrorThatWasAwayForLongerThanTheRetentionDeletesWhatWasForgotten", symptom: "did not delete",
}, {
	name:  "mirror-advances-before-it-writes",
	edits: []edit{{"internal/cli/mirror/follow.go", "var wanted []wish", "p.state.Source.Cursor = changes.Cursor\n\tvar wanted []wish"}},
	pkg:   mirroring, scenario: "TestAChangeWhoseWriteFailedIsWrittenAfterARestart", symptom: wrongTarget,
}, {
	name:  "mirror-applies-an-overtaken-event",
	edits: []edit{{"internal/cli/mirror/follow.go", "if p.overtaken {", "if false {"}},
	pkg:   mirroring, scenario: "TestAnEventThatWasOvertakenDoesNotTakeTheTargetBack", symptom: `holds "k=1"`,
}, {
	name:  "mirror-takes-a-missing-type-for-empty",
	edits: []edit{{"internal/cli/mirror/claim.go", "if err := m.createType(ctx, from)", "m.cfg.Force = true\nif err := m.createType(ctx, from)"}},
	pkg:   mirroring, scenario: "TestANodeThatDoesNotKnowTheTargetsTypeCostsItNoKey", symptom: `want "own=a,b"`,
}, {
	name:  "mirror-trusts-the-sources-properties",
	edits: []edit{{"internal/cli/mirror/write.go", "if lostSiblings {", "if false {"}},
	pkg:   mirroring, scenario: "TestSiblingsAreMirroredThoughANodeSaidThatTheSourceKeepsNone", symptom: wrongTarget,
}, {
	name:  "mirror-spreads-a-loss",
	edits: []edit{{"internal/cli/mirror/claim.go", "client.ErrLostWrites) && !onTarget", "client.ErrLostWrites) && !onTarget && false"}},
	pkg:   mirroring, scenario: "TestASourceThatHasLostWritesDoesNotTakeThemFromTheTarget", symptom: "the mirror goes on",
}, {
	name:  "mirror-forgets-a-loss",
	edits: []edit{{"internal/cli/mirror/mirror.go", "if m.state.Phase == Stopped {", "if false {"}},
	pkg:   mirroring, scenario: "TestAMirrorThatHasStoppedForALossStaysStopped", symptom: "the mirror goes on",
}, {
	name:  "mirror-trusts-a-read-after-a-loss",
	edits: []edit{{"internal/cli/mirror/write.go", "if len(wishes) == 0 {\n\t\treturn nil\n\t}\n\tif _, err := p.source.probe(ctx, p.state.Source.Cursor); err != nil {\n\t\treturn err\n\t}\n", ""}},
	pkg:   mirroring, scenario: "TestAReadOfTheSourceDoesNotSpreadALoss", symptom: "the bucket holds",
}}
