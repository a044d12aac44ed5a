package mutants

const filterBuilding = "TestANewFilterHasTheReceiptsThatAreWrittenWhileItIsBuilt"

// A vnode's filter never rules out a receipt that it has.
var filterMutants = []mutant{{
	name:  "filter-starts-empty-over-receipts",
	edits: []edit{{"vnode/host.go", "h.dropUnfoundedFilters(), ", ""}},
	pkg:   replica, scenario: "TestAReceiptIsFoundWhateverBecomesOfTheFilter", symptom: "is denied",
}, {
	name:  "new-filter-misses-later-receipts",
	edits: []edit{{"vnode/rows.go", "c.v.nextFilter.Load().add(next.name)", ""}},
	pkg:   replica, scenario: filterBuilding, symptom: "is denied",
}, {
	name:  "new-filter-misses-a-change-in-progress",
	edits: []edit{{"vnode/filter.go", "v.lock.Barrier(ctx)", "ctx.Err()"}},
	pkg:   replica, scenario: "TestANewFilterHasAReceiptThatWasPutButNotYetSubmitted", symptom: "is denied",
}, {
	name:  "new-filter-misses-syncing-receipts",
	edits: []edit{{"vnode/filter.go", "v.sync(ctx)", "ctx.Err()"}},
	pkg:   replica, scenario: filterBuilding, symptom: "is denied",
}}
