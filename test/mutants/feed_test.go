package mutants

const feeds = "test/feeds"

var feedMutants = []mutant{{
	name:  "feed-misses-a-new-sibling-set",
	edits: []edit{{"vnode/relog.go", "if had && same {", "if had && len(old.Object.Siblings) == len(next.Object.Siblings) {"}},
	pkg:   feeds, scenario: "TestAReaderOutlastsEveryMemberOrNone", symptom: "the copy is",
}, {
	name:  "feed-misses-a-tombstone-on-an-empty-owner",
	edits: []edit{{"vnode/relog.go", "	if next.Object.Absent() ||", "	if next.Object.Absent() || old.Object.Absent() && next.Object.Deleted() ||"}},
	pkg:   feeds, scenario: "TestAReaderOutlastsEveryMemberOrNone", symptom: "the copy is",
}, {
	name:  "feed-leaves-out-earlier-keys",
	edits: []edit{{"vnode/tendlogs.go", "r.Object.Absent() || l.has(r.record)", "true"}},
	pkg:   feeds, scenario: "TestAFeedBeginsWithTheKeysFromBeforeItWasTurnedOn", symptom: "the copy is",
}, {
	name:  "unfilled-log-counts",
	edits: []edit{{"vnode/changes.go", "case !filled:", "case !filled && false:"}},
	pkg:   "vnode", scenario: "TestALogDoesNotEndUntilItHasBeenFilled", symptom: "ends without",
}, {
	name:  "feed-trusts-a-place-of-another-history",
	edits: []edit{{"vnode/runs.go", "if at.Run != r.id && ", "if false && "}},
	pkg:   feeds, scenario: "TestNoChangeIsSkippedWhenACommitSequenceGoesBack", symptom: "the copy is",
}, {
	name:  "log-reports-what-is-not-durable",
	edits: []edit{{"vnode/changes.go", "!durable(r.commit)", "false"}},
	pkg:   feeds, scenario: "TestAnEventShowsNothingThatIsNotOnTheDisks", symptom: "the copy is",
}, {
	name:  "log-keeps-the-row-of-a-lost-record",
	edits: []edit{{"vnode/damage.go", "c.unlog(id)", "nil"}},
	pkg:   "vnode", scenario: "TestALostRecordTakesItsRowInTheLogWithIt", symptom: "the log has",
}, {
	name:  "late-proposal-passes-for-an-old-write",
	edits: []edit{{"coordinator/proposer.go", ".TakenOver(p.ballot)", ""}},
	pkg:   feeds, scenario: "TestAProposalThatIsFinishedLateIsDeliveredByNewMembers", symptom: "the copy is",
}, {
	name:  "damaged-member-vouches-for-its-log",
	edits: []edit{{"coordinator/poll.go", "a != nil && !slices.Contains(a.CannotTell, partition)", "a != nil"}},
	pkg:   feeds, scenario: "TestAMemberWithADamagedRecordDoesNotVouchForItsLog", symptom: "without an acknowledged write",
}, {
	name:  "event-from-one-owner",
	edits: []edit{{"coordinator/news.go", "votes > len(n.placement.Owners)/2", "votes > 0"}},
	pkg:   feeds, scenario: "TestAnEventShowsNothingThatOnlyAMinorityHas", symptom: "a value that only",
}, {
	name:  "event-read-leaves-out-the-reporter",
	edits: []edit{{"coordinator/events.go", "if e.placement.Has(r.from) {", "if false {"}},
	pkg:   feeds, scenario: "TestAWriteThatOneOwnerHasWhenTheReaderPassesIsDelivered", symptom: "the copy is",
}, {
	name:  "feed-gives-an-early-report-twice",
	edits: []edit{{"coordinator/events.go", "step.Next.Awaited = awaited", ""}},
	pkg:   feeds, scenario: "TestAnOwnerThatIsEarlyWithAChangeDoesNotRepeatIt", symptom: "the events are",
}, {
	name:  "feed-passes-an-unheard-reporter",
	edits: []edit{{"coordinator/events.go", "r.version != e.version && ", "false && "}},
	pkg:   feeds, scenario: "TestAReporterThatCannotBeReadKeepsItsPlace", symptom: "the copy is",
}, {
	name:  "feed-repeats-a-late-report",
	edits: []edit{{"coordinator/bookmark.go", "at != nil && at.Run", "false && at.Run"}},
	pkg:   feeds, scenario: "TestAnOwnerThatIsLateWithAChangeDoesNotRepeatIt", symptom: "the events are",
}, {
	name:  "feed-takes-any-logged-state-for-a-repeat",
	edits: []edit{{"coordinator/bookmark.go", " && at.Seq <= place.Seq", ""}},
	pkg:   feeds, scenario: "TestEachChangeIsOneEventThroughAnyNode", symptom: "the events are",
}, {
	name:  "feed-takes-a-skipped-row-for-given",
	edits: []edit{{"coordinator/bookmark.go", " && o.Clock.Latest() > b.Skipped", ""}},
	pkg:   feeds, scenario: "TestSinceNowBeginsWithTheNextChange", symptom: "the events are",
}, {
	name:  "reader-adopts-a-mark-before-the-end",
	edits: []edit{{"coordinator/bookmark.go", "return ended(id) && p.counts(id, partition)", "return p.counts(id, partition)"}},
	pkg:   feeds, scenario: "TestAReaderPassesOverOnlyWhatHadSpreadWhenItCaughtUp", symptom: "the copy is",
}, {
	name:  "reader-adopts-the-present-as-its-mark",
	edits: []edit{{"coordinator/bookmark.go", "next.adopt(vclock.Time(p.state.Spread()))", "next.adopt(began)"}},
	pkg:   feeds, scenario: "TestAWriteFromBeforeTheReaderCaughtUpIsDeliveredWhenItSpreads", symptom: "the events are",
}, {
	name:  "reader-adopts-a-goal-before-reaching-it",
	edits: []edit{{"coordinator/bookmark.go", " && at.Seq >= end.Seq", ""}},
	pkg:   feeds, scenario: "TestAReaderPassesOverOnlyWhatHadSpreadWhenItCaughtUp", symptom: "the copy is",
}, {
	name:  "busy-reader-has-no-goal",
	edits: []edit{{"coordinator/bookmark.go", "p.pursue(next)", ""}},
	pkg:   feeds, scenario: "TestAReaderThatIsAlwaysALittleBehindIsNotLeftBehind", symptom: "older than",
}, {
	name:  "cursor-outlives-a-drop",
	edits: []edit{{"ring/feed.go", "f.Since = max(f.Since, Epoch(s.Generation(scope)))", ""}},
	pkg:   feeds, scenario: "TestADropEndsTheCursorsAndTheFeedBeginsAgain", symptom: "want the status 410",
}, {
	name:  "proposal-that-was-read-is-dated-again",
	edits: []edit{{"object/condition.go", "o.Clock.Without(verdictActors)", "o.Clock"}},
	pkg:   feeds, scenario: "TestFinishingAProposalThatWasReadDoesNotModifyTheKey", symptom: "409",
}, {
	name:  "row-of-a-former-owner-proves-a-repeat",
	edits: []edit{{"vnode/changelog.go", "uint64(r.Seq) <= h.logs.regained.Load() || ", ""}},
	pkg:   "vnode", scenario: "TestARowFromBeforeAPartitionWasRegainedHasNoPlace", symptom: "still has the place",
}, {
	name: "feed-tells-versions-by-their-siblings",
	edits: []edit{
		{"vnode/relog.go", "old.Object.Equal(next.Object)", "slices.EqualFunc(old.Object.Siblings, next.Object.Siblings, func(a, b object.Sibling) bool { return a.Dot == b.Dot })"},
	},
	pkg: feeds, scenario: "TestTheDeathOfATwinIsNotTakenForARepeat", symptom: "the copy is",
}, {
	name:  "reader-adopts-no-mark",
	edits: []edit{{"coordinator/bookmark.go", "mark), true, Goal{}", "mark), false, Goal{}"}},
	pkg:   feeds, scenario: "TestAJoinRepeatsOnlyTheChangesOfTheLastSweeps", symptom: "the events are",
}, {
	name:  "new-reader-passes-over-old-keys",
	edits: []edit{{"vnode/changes.go", " && (m.Whole || r.Deleted)", ""}},
	pkg:   feeds, scenario: "TestANewReaderGetsTheKeysThatSweepsHavePassed", symptom: "the events are",
}, {
	name:  "feed-keeps-no-tombstone",
	edits: []edit{{"vnode/layout.go", " && spent(vclock.Time(state.Feed(r.key.Scope()).Horizon))", ""}},
	pkg:   feeds, scenario: "TestADeleteIsDeliveredAfterTheWholeRetention", symptom: "the events are",
}, {
	name:  "feed-is-silent-about-a-gap",
	edits: []edit{{"ring/feed.go", " && f.Horizon <= complete", ""}},
	pkg:   feeds, scenario: "TestAForgottenDeleteMakesTheCursorGone", symptom: "want the status 410",
}, {
	name:  "longer-retention-hides-a-gap",
	edits: []edit{{"ring/feed.go", ", Forgotten: before.Horizon}", "}"}},
	pkg:   feeds, scenario: "TestAForgottenDeleteMakesTheCursorGone", symptom: "want the status 410",
}, {
	name:  "retention-leaps-after-an-outage",
	edits: []edit{{"ring/feed.go", "if r.To != 0 {", "if false {"}},
	pkg:   feeds, scenario: "TestAnOutageDoesNotUseUpTheRetention", symptom: "older than",
}, {
	name:  "cursor-outlives-its-feed",
	edits: []edit{{"ring/feed.go", "before.Since = s.epoch + 1", ""}},
	pkg:   feeds, scenario: "TestTurningAFeedOffEndsItsCursorsAndFreesItsRows", symptom: "want the status 410",
}, {
	name:  "cursor-outlives-its-mode",
	edits: []edit{{"coordinator/feed.go", "case from.Newest != f.Newest():", "case false:"}},
	pkg:   feeds, scenario: "TestAChangeOfModeEndsTheCursors", symptom: "want the status 410",
}, {
	name:  "waiting-reader-misses-a-reconnection",
	edits: []edit{{"coordinator/feed.go", "reconnected = c.cfg.Hub.Reconnected()", "reconnected = nil"}},
	pkg:   feeds, scenario: "TestAWaitingReaderAsksAgainWhenItsMembersHaveRestarted", symptom: "still waits",
}, {
	name:  "change-is-numbered-for-a-closed-log",
	edits: []edit{{"vnode/relog.go", "closed := logs.of(e.row.key.Scope()) != e.log", "closed := false"}},
	pkg:   "vnode", scenario: "TestAChangeThatOverlapsTheOpeningOfALogGetsARowInIt", symptom: "lacks the key",
}, {
	name:  "closed-log-answers",
	edits: []edit{{"vnode/changes.go", "if h.logs.of(m.Bucket) != l {", "if false {"}},
	pkg:   "vnode", scenario: "TestALogThatHasBeenReplacedAnswersNothing", symptom: "the old log answers",
}, {
	name:  "moved-row-vouches-for-its-version",
	edits: []edit{{"vnode/changelog.go", "movedBy = 0, movedBy", "movedBy = l.recent[at].Version, movedBy"}},
	pkg:   "vnode", scenario: "TestALogDoesNotVouchForAVersionThatAReadMayHaveSeenReplaced", symptom: "vouches for",
}, {
	name:  "unproved-row-makes-an-event",
	edits: []edit{{"coordinator/events.go", "if slices.Contains(e.unproved, id) {", "if false {"}},
	pkg:   feeds, scenario: "TestAReporterThatCannotBeReadDoesNotMakeEventsForEver", symptom: "cannot be passed",
}, {
	name:  "one-member-comes-first-in-every-step",
	edits: []edit{{"coordinator/news.go", "(p.turn+j)%len(members)", "j"}},
	pkg:   feeds, scenario: "TestAReporterThatCannotBeReadDoesNotHoldUpTheOthers", symptom: "never gets",
}, {
	name:  "step-trusts-the-reported-sizes",
	edits: []edit{{"coordinator/events.go", "grown > 0 && ", "false && "}},
	pkg:   feeds, scenario: "TestAnAnswerHoldsOnlyAFewValuesThatHaveGrownSinceTheirReports", symptom: "MiB of values",
}, {
	name:  "cursor-forgets-its-prefix",
	edits: []edit{{"internal/service/changes.go", "cursor(f.From, f.Bucket, f.Prefix)", "cursor(f.From, f.Bucket, \"\")"}},
	pkg:   feeds, scenario: "TestACursorIsRefusedForKeysThatItsPrefixLeftOut", symptom: "in silence",
}, {
	name:  "unsynced-copy-counts-as-a-vote",
	edits: []edit{{"coordinator/events.go", "!e.reportedBy(self) && p.agreed(e.news, 0)", "!e.reportedBy(self) && p.agreed(e.news, self)"}},
	pkg:   feeds, scenario: "TestAnUnsyncedCopyIsShownOnlyIfAMajorityHasIt", symptom: "a value that only",
}, {
	name:  "unsynced-copy-passes-for-any-version",
	edits: []edit{{"coordinator/events.go", "found && e.allOf(o.Digest())", "found"}},
	pkg:   feeds, scenario: "TestAnUnsyncedCopyIsShownOnlyIfAMajorityHasIt", symptom: "the events are",
}, {
	name:  "disk-takes-a-known-run-for-whole",
	edits: []edit{{"vnode/runs.go", " && end.Seq >= at.Seq", ""}},
	pkg:   feeds, scenario: "TestAClusterThatGoesBackToSnapshotsEndsTheCursorsFromAfterThem", symptom: "tells of lost writes",
}, {
	name:  "cursor-outlives-a-rewound-majority",
	edits: []edit{{"coordinator/rewound.go", "	if len(b.Rewound) > b.Spare {", "	if false {"}},
	pkg:   feeds, scenario: "TestALoneNodeThatGoesBackToACopyEndsTheCursorsFromAfterIt", symptom: "tells of lost writes",
}, {
	name:  "later-cursor-waits-for-a-rewound-cluster",
	edits: []edit{{"coordinator/rewound.go", "		if a.Rewound {", "		if false {"}},
	pkg:   feeds, scenario: "TestAClusterThatGoesBackToSnapshotsEndsTheCursorsFromAfterThem", symptom: "tells of lost writes",
}, {
	name:  "cursor-forgets-who-was-rewound",
	edits: []edit{{"coordinator/rewound.go", "allSound && a != nil && len(a.CannotTell) == 0", "allSound && (a == nil || len(a.CannotTell) == 0)"}},
	pkg:   feeds, scenario: "TestMembersThatGoBackTogetherEndACursorThoughTheyAnswerApart", symptom: "tells of lost writes",
}, {
	name:  "cursor-outlives-a-lost-majority",
	edits: []edit{{"ring/membership.go", "				s.lastLoss = s.epoch\n", ""}},
	pkg:   feeds, scenario: "TestARemovalEndsTheCursorsOnlyIfItMayLoseWrites", symptom: "tells of lost writes",
}, {
	name:  "cursor-outlives-the-last-holder",
	edits: []edit{{"ring/membership.go", "if loss {", "if false {"}},
	pkg:   feeds, scenario: "TestARemovalEndsTheCursorsOnlyIfItMayLoseWrites", symptom: "tells of lost writes",
}, {
	name:  "disk-forgets-the-epoch-of-a-run",
	edits: []edit{{"vnode/runs.go", " && end.Epoch >= at.Epoch", ""}},
	pkg:   feeds, scenario: "TestAClusterThatGoesBackToAnEarlierEpochEndsTheCursorsOfIdleBuckets", symptom: "tells of lost writes",
}, {
	name:  "cursor-trusts-a-member-that-is-catching-up",
	edits: []edit{{"coordinator/rewound.go", " && len(a.CannotTell) == 0\n", "\n"}},
	pkg:   feeds, scenario: "TestASecondMemberThatGoesBackTooSoonEndsACursor", symptom: "tells of lost writes",
}, {
	name:  "cursor-outlives-members-that-never-were",
	edits: []edit{{"coordinator/feed.go", "case from.knowsStranger(state):", "case false:"}},
	pkg:   feeds, scenario: "TestAClusterThatGoesBackToBeforeAJoinEndsTheCursors", symptom: "tells of lost writes",
}, {
	name:  "loss-is-judged-by-the-present-owners",
	edits: []edit{{"coordinator/rewound.go", "	if len(b.Rewound) > b.Spare {", "	if len(b.Rewound) > spareOwners(p.state) {"}},
	pkg:   feeds, scenario: "TestMoreReplicasDoNotHideThatTheOnlyOwnerHasGoneBack", symptom: "tells of lost writes",
}, {
	name:  "gap-hides-a-loss",
	edits: []edit{{"coordinator/feed.go", "\tcase err != nil:\n\t\treturn err\n\tcase !heardMost:", "\tcase err == nil && !heardMost:"}},
	pkg:   feeds, scenario: "TestAClusterThatGoesBackToBeforeItsFeedTellsOfTheLoss", symptom: "tells of lost writes",
}, {
	name:  "pass-leaves-a-far-member-unasked-about-a-loss",
	edits: []edit{{"coordinator/poll.go", "if p.rewound && !p.waits() {", "if false {"}},
	pkg:   feeds, scenario: "TestAFarMemberIsHeardOnceAnotherHasGoneBack", symptom: "tells of lost writes",
}}
