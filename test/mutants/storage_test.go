package mutants

// The packages whose own tests are the scenarios for the rules of the disk.
const (
	store    = "storage"
	journal  = "storage/journal"
	badgerdb = "storage/badgerdb"
	replica  = "vnode"
)

// unsynced is a mutant that leaves out one of the journal's syncs.
func unsynced(name, file, old, with string) mutant {
	return mutant{
		name: name, edits: []edit{{journal + "/" + file, old, with}},
		pkg: journal, scenario: "TestAPowerCutAtAnyStepLosesNoAcknowledgedWrite", symptom: "an honest disk is refused|a write is lost or torn",
	}
}

var storageMutants = []mutant{
	unsynced("entry-unsynced", "file.go", "return f.file.Sync()", "return nil"),
	unsynced("header-unsynced", "file.go", "err = file.Sync()", ""),
	unsynced("journal-name-unsynced", "file.go", "err = dir.Sync()", ""),
	unsynced("base-names-unsynced", "journal.go", "j.dir.Sync()", "error(nil)"),
	unsynced("progress-unsynced", "progress.go", "return w.file.Sync()", "return nil"),
	unsynced("progress-draft-unsynced", "progress.go", "err = draft.Sync()", ""),
	unsynced("progress-name-unsynced", "progress.go", "return dir.Sync()", "return nil"),
	unsynced("replayed-file-unsynced", "recovery.go", "file.Sync(), ", ""),
	unsynced("replayed-names-unsynced", "recovery.go", "r.dir.Sync()", "error(nil)"),
	{
		name:  "parent-unsynced",
		edits: []edit{{"storage/dir.go", "err := syncDir(parent);", "err := error(nil);"}},
		pkg:   store, scenario: "TestEveryNewDirectoryIsSyncedInItsParent", symptom: "a power cut would leave",
	}, {
		name:  "get-trusts-the-tables",
		edits: []edit{{"storage/badgerdb/find.go", "return false, g.check(t,", "return false, func(t *table.Table, run func(*tableCheck) error) error { c, _ := newTableCheck(t.Data); _ = shielded(func() error { return run(c) }); return nil }(t,"}},
		pkg:   badgerdb, scenario: "TestDamageToAnOpenTableNeverGivesAnOldRowOrNone", symptom: `row \d+ is`,
	}, {
		name:  "scan-trusts-the-tables",
		edits: []edit{{"storage/badgerdb/read.go", "c.span.extend(through)", "c.span.extend(through[:0])"}},
		pkg:   badgerdb, scenario: "TestDamageToAnOpenTableNeverGivesAnOldRowOrNone", symptom: `row \d+ is`,
	}, {
		name:  "backward-scan-trusts-the-tables",
		edits: []edit{{"storage/badgerdb/backward.go", "c.span.extend(through)", "c.span.extend(afterPrefix(c.prefix))"}},
		pkg:   badgerdb, scenario: "TestDamageToAnOpenTableNeverGivesAnOldRowOrNone", symptom: `row \d+ is`,
	}, {
		name:  "compaction-trusts-the-tables",
		edits: []edit{{"storage/badgerdb/log.go", "guard.checkCompacting(earlier, l.store.pacer.rest)", "guard.checkCompacting(earlier-1, l.store.pacer.rest)"}},
		pkg:   badgerdb, scenario: "TestACompactionKeepsATableThatItCouldNotRead", symptom: "is damaged|the rest of the table is gone",
	}, {
		name:  "collection-stops-at-damage",
		edits: []edit{{"storage/badgerdb/rescue.go", "rest := data[end:]", "rest := data[end:end]"}},
		pkg:   badgerdb, scenario: "TestCollectingADamagedLogKeepsItsIntactValues", symptom: "came through collection",
	}, {
		name:  "scrub-accepts-a-missing-row",
		edits: []edit{{"vnode/damage.go", "missing = append(missing, listed.Key)", ""}},
		pkg:   replica, scenario: "TestTheScrubFindsARowThatHasGoneMissing", symptom: "want a refusal",
	}, {
		name:  "overlay-drops-the-delete-of-a-stored-row",
		edits: []edit{{"storage/journal/overlay.go", "op.New = e.New", "op.New = op.New || e.New"}},
		pkg:   journal, scenario: "TestWritesCheckpointsAndCrashesAgreeWithAMap", symptom: `step \d+: (Get|Scan)`,
	},
}
