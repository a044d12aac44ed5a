package mutants

// A vnode draws a new actor whenever it may have lost something that it stored.
var actorMutants = []mutant{{
	name:  "same-actor-after-restart",
	edits: []edit{{"vnode/host.go", "v.run.Store(h.newRun(h.started))", "v.run.Store(&run{vclock.Actor(h.cfg.Self), h.started})"}},
	pkg:   requests, scenario: "TestAWriteAfterACrashSparesTheOneThatTheDiskForgot", symptom: wrongRead,
}, {
	// A vnode starts afresh both when it drops a partition and when it gains one. Either gives it a new actor.
	name:  "same-actor-after-regaining",
	edits: []edit{noRestartOnGaining, {"vnode/purge.go", "v.restart()", ""}},
	pkg:   requests, scenario: "TestAWriteAfterRegainingAPartitionSparesTheOneThatWasDropped", symptom: wrongRead,
}, {
	name:  "same-run-after-gaining",
	edits: []edit{noRestartOnGaining},
	pkg:   requests, scenario: "TestANewOwnerDoesNotClaimToHaveSeenWhatASweepSpread", symptom: wrongRead,
}, {
	name:  "same-actor-after-corruption",
	edits: []edit{{"vnode/damage.go", "v.restart()", ""}},
	pkg:   requests, scenario: "TestAWriteOnACorruptRecordSparesWhatTheRecordHeld", symptom: wrongRead,
}, {
	// A commit that fails stops the node, and one that is refused keeps its dot from leaving the vnode.
	name:  "dot-outlives-refused-commit",
	edits: []edit{{"vnode/mint.go", "Receipts: in.Receipts}}, err", "Receipts: in.Receipts}}, nil"}},
	pkg:   requests, scenario: "TestAWriteWhoseBatchWasRefusedSurvivesTheOwnersNext", symptom: wrongRead,
}, {
	name:  "mint-ignores-syncing-batch",
	edits: []edit{{"vnode/rows.go", "found, err := v.fetch(r, v.cfg.DB.LatestUpTo)", "found, err := v.fetch(r, v.cfg.DB.GetUpTo)"}},
	pkg:   requests, scenario: "TestTwoWritesMintedWhileTheFirstIsSyncingAreBothKept", symptom: wrongRead,
}, {
	name:  "fallback-keeps-its-actor",
	edits: []edit{{"coordinator/put.go", "Actor: p.fallbackActor", "Actor: vclock.Actor(e.self.ID)"}},
	pkg:   requests, scenario: "TestTwoWritesMintedByAFallbackAreBothKept", symptom: wrongRead,
}}

var noRestartOnGaining = edit{"vnode/host.go", "h.vnode(p).restart()", ""}

// wrongRead is the complaint about a read that has lost a value, or shows one that it must not.
const wrongRead = `a read through \w+ got (200|300|404)`

var writeMutants = []mutant{{
	name:  "version-1-receipt-ignored",
	edits: []edit{{"internal/service/commit.go", "p.keyedID(spelled), &", "NewID(), &"}},
	pkg:   edges, scenario: "TestAReceiptFromAConditionsOwnSpellingIsHonoured", symptom: "was not recognised",
}, {
	name: "new-id-for-each-attempt",
	edits: []edit{{"coordinator/put.go", "p.write.Sibling.Repeatable = true",
		"p.write.Sibling.Repeatable = true; p.write.Sibling.Stamp.Request[15]++"}},
	pkg: requests, scenario: "TestALateRetryFindsItsReceipt", symptom: wrongRead,
}, {
	name:  "owner-stamps-the-write",
	edits: []edit{{"vnode/mint.go", "run := v.run.Load()", "run := v.run.Load(); s.Stamp.Time = max(s.Stamp.Time, v.cfg.Clock.Now())"}},
	pkg:   requests, scenario: "TestALateRetryAtAnOwnerThatMissedEverythingHasNoEffect", symptom: wrongRead,
}, {
	name:  "stamp-ignores-context",
	edits: []edit{{"coordinator/put.go", "seen.Timestamp+1", "0"}},
	pkg:   requests, scenario: "TestAContextBeatsAClockThatIsAhead", symptom: wrongRead,
}, {
	name:  "answer-only-previous-hop",
	edits: []edit{{"internal/cluster/peer/request.go", "wire.Header{ReplyTo: r.header.ReplyTo}", "wire.Header{ReplyTo: wire.Address{Node: r.hub.cfg.Self}}"}},
	pkg:   requests, scenario: "TestTheThirdHopAnswersTheOrigin", symptom: "got 503 unknown",
}, {
	name:  "acknowledge-before-fsync",
	edits: []edit{{"vnode/serve.go", "pending, err = limits.settle", "_, err = limits.settle"}},
	pkg:   requests, scenario: "TestAcknowledgedWritesSurviveACrashOfAllNodes", symptom: wrongRead,
}, {
	name:  "mint-counts-before-fsync",
	edits: []edit{{"internal/cluster/peer/mailbox.go", "r.AnswerAfter(commit, reply)", "r.Answer(reply, nil)"}},
	pkg:   requests, scenario: "TestTheMintingOwnerCountsOnlyOnceItHasSynced", symptom: "got 204",
}, {
	name:  "acknowledge-hint-before-fsync",
	edits: []edit{{"vnode/serve.go", "result.commit, err = v.storeHint", "_, err = v.storeHint"}},
	pkg:   requests, scenario: "TestAFallbackAcknowledgesOnlyWhatItHasSynced", symptom: "got 204",
}, {
	name:  "no-twin-rule",
	edits: []edit{{"vnode/merge.go", "return s.Repeatable && (", "return false && ("}},
	pkg:   requests, scenario: "TestALateRetryAtAnOwnerThatMissedEverythingHasNoEffect", symptom: wrongRead,
}, {
	name:  "twin-rule-for-last-write-wins",
	edits: []edit{{"vnode/merge.go", "(!s.LastWriteWins || ", "(true || "}},
	pkg:   requests, scenario: "TestTwoKeyedTriesThatBothMintLeaveTheValue", symptom: wrongRead,
}, {
	name:  "keyed-write-asks-for-no-receipts",
	edits: []edit{{"coordinator/put.go", "case w.Keyed && (w.LastWriteWins || w.generation > 0):", "case false:"}},
	pkg:   requests, scenario: "TestAKeyedRetryThroughAnOwnerThatMissedEverythingHasNoEffect", symptom: wrongRead,
}, {
	name:  "keyed-write-asks-one-owner",
	edits: []edit{{"coordinator/put.go", "began, ownersMajority)", "began, Quorums{Answers: 1})"}},
	pkg:   requests, scenario: "TestAKeyedRetryThroughAnOwnerThatMissedEverythingHasNoEffect", symptom: wrongRead,
}, {
	name: "keyed-write-stamped-after-asking",
	edits: []edit{{"coordinator/lookup.go", "p.lookup = p.nextLookup(g)",
		"if p.lookup = p.nextLookup(g); p.lookup == nil { p.write.Sibling.Stamp.Time = s.Stamp.Time.Add(e.elapsed) }"}},
	pkg: requests, scenario: "TestAKeyedTryThatMissedTheReceiptIsOlderThanWhatReplacedIt", symptom: wrongRead,
}, {
	name:  "keyed-delete-asks-for-no-receipts",
	edits: []edit{{"coordinator/put.go", "WantReceipts: w.Keyed", "WantReceipts: w.Keyed && w.Content != nil"}},
	pkg:   requests, scenario: "TestARetriedKeyedDeleteWithoutAContextSparesANewValue", symptom: wrongRead,
}, {
	name:  "lost-answer-counts-as-refusal",
	edits: []edit{{"coordinator/put.go", "a.Minted || len(p.attempts) > 0", "a.Minted"}},
	pkg:   requests, scenario: "TestARefusalOfTheSecondTryDoesNotHideThatTheFirstCommitted", symptom: "got 409 not-applied",
}}

var quorumMutants = []mutant{{
	name:  "fallbacks-count-by-default",
	edits: []edit{{"coordinator/round.go", "if !r.want.Sloppy {", "if false {"}},
	pkg:   requests, scenario: "TestByDefaultTheSmallerSideOfASplitFails", symptom: "got 204",
}, {
	name:  "origin-stands-in-by-default",
	edits: []edit{{"coordinator/put.go", "allLost && p.want.Sloppy &&", "allLost &&"}},
	pkg:   requests, scenario: "TestAStrictWriteThatReachesNoOwnerLeavesNothing", symptom: "got 503 unknown",
}, {
	name:  "provisional-write-cuts",
	edits: []edit{{"object/object.go", "s.LastWriteWins && !s.Provisional", "s.LastWriteWins"}},
	pkg:   requests, scenario: "TestASloppyRetryDoesNotBringBackWhatWasReplaced", symptom: wrongRead,
}, {
	name:  "provisional-twin-survives",
	edits: []edit{{"vnode/merge.go", "|| s.Provisional ||", "||"}},
	pkg:   requests, scenario: "TestASloppyRetryDoesNotBringBackWhatWasReplaced", symptom: wrongRead,
}, {
	name:  "provisional-write-hides-nothing",
	edits: []edit{{"object/object.go", "s.Content == nil || hidden(s)", "s.Content == nil || hidden(s) && false"}},
	pkg:   requests, scenario: "TestASloppyKeyedDeleteHidesAValueThatItNeverSaw", symptom: wrongRead,
}, {
	name:  "provisional-delete-kills-what-it-finds",
	edits: []edit{{"coordinator/lookup.go", "case p.needsContext && p.write.Sibling.Provisional:", "case false:"}},
	pkg:   requests, scenario: "TestASloppyRetryOfADeleteSparesANewValue", symptom: wrongRead,
}}

var readMutants = []mutant{{
	name:  "no-write-back",
	edits: []edit{{"coordinator/get.go", "if agreed ||", "if agreed || true ||"}},
	pkg:   requests, scenario: "TestAReadNeverGoesBackOnWhatAnotherShowed", symptom: wrongRead,
}, {
	name:  "write-back-not-awaited",
	edits: []edit{{"coordinator/get.go", "g.writeBack.step(e, reply)", "g.writeBack.step(e, reply) || true"}},
	pkg:   requests, scenario: "TestAReadShowsNothingThatItCouldNotWriteBack", symptom: "got 200",
}, {
	name:  "any-copy-is-the-same",
	edits: []edit{{"vnode/serve.go", " && m.Have == r.Object.Digest()", ""}},
	pkg:   requests, scenario: "TestAReaderWithAnOldCopyIsSentTheNewOne", symptom: wrongRead,
}, {
	name:  "read-shows-dead-twins",
	edits: []edit{{"coordinator/get.go", "slices.Contains(stored.Twins, s.Dot)", "false"}},
	pkg:   requests, scenario: "TestAReadLeavesOutTheTwinOfAReplacedWrite", symptom: wrongRead,
}}

var queryMutants = []mutant{{
	name:  "query-trusts-one-owner",
	edits: []edit{{"coordinator/scan.go", "majority := 0, len(owners)/2+1", "majority := 0, 1"}},
	pkg:   queries, scenario: "TestQueriesMatchTheModelWhenOwnersDisagree", symptom: `/buckets\S*$`,
}, {
	name:  "query-trusts-rows-of-hidden-siblings",
	edits: []edit{{"coordinator/query.go", "if newest && !row.sole {", "if newest && !row.sole && false {"}},
	pkg:   queries, scenario: "TestIndexesShowOnlyTheSiblingsThatAGetShows", symptom: `/buckets\S*`,
}, {
	name:  "descending-page-repeats-a-row",
	edits: []edit{{"coordinator/query.go", "order.After(r.position)", "index.After(r.position)"}},
	pkg:   queries, scenario: "TestQueriesMatchTheModel", symptom: `order=desc`,
}, {
	name:  "descending-step-goes-as-far-as-any-owner",
	edits: []edit{{"coordinator/scan.go", "a.Through}, order.Compare)", "a.Through}, bytes.Compare)"}},
	pkg:   queries, scenario: "TestAPageIsFoundBeyondMoreExpiredRowsThanOneStepReads", symptom: `order=desc through`,
}, {
	name:  "backward-scan-misses-the-journal",
	edits: []edit{{"storage/journal/ordered.go", "s.seekBack(from, to),", "kv.Op{},"}},
	pkg:   "test/internal/fakedisk", scenario: "TestRandomBatchesAndRestartsAgreeWithAMap", symptom: `ScanBack`,
}, {
	name:  "slow-node-takes-itself-for-cut-off",
	edits: []edit{{"httpapi/patience.go", "if c.Admin.AwaitCutOff(ctx) {", "if true {"}},
	pkg:   requests, scenario: "TestTheGoClientStaysWithASlowNodeThatReachesItsPeers", symptom: `want one try`,
}, {
	name:  "hurried-node-gets-no-whole-try",
	edits: []edit{{"client/failover/try.go", "c.hurried = append(c.hurried, c.last)", ""}},
	pkg:   requests, scenario: "TestANodeThatIsCutOffStillServesASloppyWrite", symptom: `the write got`,
}, {
	name:  "every-write-is-first-in-its-second",
	edits: []edit{{"vnode/mint.go", "old.Object.QuietInSecond(s.Stamp.Time)", "true"}},
	pkg:   queries, scenario: "TestADateTellsTwoWritesOfOneSecondApart", symptom: "304 .* want 200",
}, {
	name: "query-covered-by-one-owner",
	edits: []edit{
		{"coordinator/survey.go", "answers > len(set)/2", "answers > 0"},
		{"coordinator/survey.go", "answers+awaited <= len(set)/2", "answers+awaited == 0"},
	},
	pkg: queries, scenario: "TestAQueryThatCannotCoverAPartitionFails", symptom: "200 .* want 503",
}}

var moveMutants = []mutant{{
	name:  "stored-progress-finishes-a-move",
	edits: []edit{{"handoff/tally.go", "m.copied[p] = state.Placement(p).Since", "m.copied[p], m.done[p] = state.Placement(p).Since, state.Placement(p).Since"}},
	pkg:   moves, scenario: "TestStoredProgressFinishesNoMove", symptom: "the move should be open",
}, {
	name:  "quorum-of-old-owners-only",
	edits: []edit{{"coordinator/round.go", "{placement.Owners, placement.Next}", "{placement.Owners}"}},
	pkg:   moves, scenario: "TestRequestsDuringAMoveNeedAMajorityOfBothSets", symptom: "only the old set",
}, {
	name: "quorum-of-new-owners-only",
	edits: []edit{{"coordinator/round.go", "{placement.Owners, placement.Next}",
		"{placement.Owners, placement.Next}[min(1, len(placement.Next)):]"}},
	pkg: moves, scenario: "TestRequestsDuringAMoveNeedAMajorityOfBothSets", symptom: "only the new set",
}, {
	name:  "store-from-older-epoch",
	edits: []edit{{"vnode/serve.go", "\t\tif err := v.checkEpoch(m.Epoch); err != nil {", "\t\tif false {"}},
	pkg:   moves, scenario: "TestAWriteByOldOwnersIsFencedOnceTheyHaveBeenCopied", symptom: "read 404",
}, {
	name:  "read-from-older-epoch",
	edits: []edit{{"vnode/serve.go", "\n\tif err := v.checkEpoch(m.Epoch); err != nil {", "\n\tif false {"}},
	pkg:   moves, scenario: "TestAReadOfOldOwnersIsFencedOnceTheMoveHasFinished", symptom: "read 404",
}, {
	name:  "receipts-stay-behind",
	edits: []edit{{"handoff/exchange.go", "range wire.Section(wire.Sections)", "range wire.Receipts"}},
	pkg:   requests, scenario: "TestALateRetryAfterEveryFirstOwnerHasLeftHasNoEffect", symptom: wrongRead,
}}

var sweepMutants = []mutant{{
	name:  "fence-refuses-nothing",
	edits: []edit{{"vnode/host.go", "int64(began) <= h.fence.Load()", "false"}},
	pkg:   requests, scenario: "TestAnOwnerThatKeepsResendingDoesNotUndoAForgottenDelete", symptom: wrongRead,
}, {
	name:  "fence-keeps-hints",
	edits: []edit{{"handoff/step.go", "s.deliverHints(ctx)", "error(nil)"}},
	pkg:   requests, scenario: "TestAHintThatIsHeldBackDoesNotUndoADelete", symptom: wrongRead,
}, {
	name:  "forget-by-this-sweep",
	edits: []edit{{"handoff/sweep.go", "previous.Add(-window)", "max(previous, mark).Add(-window)"}},
	pkg:   requests, scenario: "TestADelayedWriteBackDoesNotUndoAForgottenDelete", symptom: wrongRead,
}, {
	name:  "previous-sweep-read-at-the-end",
	edits: []edit{{"handoff/sweep.go", "int64(horizon))", "int64(max(horizon, vclock.Time(now.Swept()).Add(-window))))"}},
	pkg:   healing, scenario: "TestOverlappingSweepsDoNotLetADelayedReadRepairResurrect", symptom: "took the first for its previous",
}}
