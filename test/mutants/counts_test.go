package mutants

const (
	usage        = "test/usage"
	countsByScan = "TestCountsAreWhatAScanFinds"
	countedOnce  = "TestADirectoryWithoutCountsIsCountedOnceWhileItIsWritten"
	missedWrites = "TestAnOwnerThatHasMissedWritesIsNotTheOneThatCounts"
)

var countMutants = []mutant{{
	name:  "recount-misses-a-write",
	edits: []edit{{"vnode/recount.go", "r.add(d.key, d.by)", ""}},
	pkg:   replica, scenario: countedOnce, symptom: "a scan finds",
}, {
	name:  "restart-forgets-a-recount",
	edits: []edit{{"vnode/recount.go", "b.Set(partitionPrefix(uncountedPrefix, v.partition), nil)", ""}},
	pkg:   replica, scenario: countedOnce, symptom: "counted that was not",
}, {
	name:  "lost-object-stays-counted",
	edits: []edit{{"vnode/damage.go", "c.spoilsCounts = id.section == wire.Objects", "c.spoilsCounts = false"}},
	pkg:   replica, scenario: "TestAnObjectThatAReadFindsCorruptLeavesItsCount", symptom: "a scan finds",
}, {
	name:  "dropped-bucket-stays-counted",
	edits: []edit{{"vnode/counts.go", "if generation < sum.state", "if false && generation < sum.state"}},
	pkg:   replica, scenario: countsByScan, symptom: "a scan finds",
}, {
	name:  "counts-ignore-the-majority",
	edits: []edit{{"internal/admin/usage/plan.go", "cmp.Compare(agreeing(a), agreeing(b))", "0*agreeing(a)"}},
	pkg:   usage, scenario: missedWrites, symptom: "with two owners that agree",
}}
