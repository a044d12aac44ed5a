package mutants

// A node that is not who it seems must not count, serve or vote.
var identityMutants = []mutant{{
	name:  "old-copy-answers-reads",
	edits: []edit{{"vnode/host.go", "v.cfg.Behind(v.partition); err != nil", "v.cfg.Behind(v.partition); false"}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotCountUntilItHasCaughtUp", symptom: "a read .* got 404",
}, {
	name:  "old-copy-answers-queries",
	edits: []edit{{"vnode/scan.go", " || v.checkCaughtUp() != nil", ""}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotCountUntilItHasCaughtUp", symptom: "a listing .* got 200",
}, {
	name:  "heartbeats-name-no-run",
	edits: []edit{{"internal/cluster/witness/witness.go", "m.Run == shown.Run && ", ""}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotCountUntilItHasCaughtUp", symptom: "a read .* got 404",
}, {
	name:  "lag-ends-with-a-restart",
	edits: []edit{{"internal/cluster/witness/witness.go", "if r.Behind {", "if false {"}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotCountUntilItHasCaughtUp", symptom: "a read .* got 404",
}, {
	name:  "old-copy-catches-up-with-some-owners",
	edits: []edit{{"handoff/catchup.go", "return slices.Contains(partitions, p)", "return len(partitions) == 0"}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotCountUntilItHasCaughtUp", symptom: "a read .* got 404",
}, {
	name:  "old-copy-keeps-its-own-answers",
	edits: []edit{{"internal/cluster/peer/mailbox.go", "clear(h.mailboxes)", ""}},
	pkg:   identity, scenario: "TestAnOldCopyThatMeetsItsWitnessInMidRequestDoesNotCount", symptom: "the read got 404",
}, {
	name:  "dialer-shows-no-heartbeat",
	edits: []edit{{"internal/cluster/transport/accept.go", "t.witness.Check(t.ctx, h.ID, h.Seen) != nil", "false"}},
	pkg:   identity, scenario: "TestAnOldCopyIsFoundOutBeforeItReads", symptom: "does not know",
}, {
	name:  "old-copy-needs-sound-sources",
	edits: []edit{{"handoff/catchup.go", "errors.Is(err, errBehind)", "false"}},
	pkg:   identity, scenario: "TestAClusterStartsFromSnapshotsOfDifferentAges", symptom: "503|in vain",
}, {
	name:  "old-copy-waits-for-a-damaged-source",
	edits: []edit{{"handoff/catchup.go", "inheritDamage", "awaitMending"}},
	pkg:   identity, scenario: "TestOldCopiesCatchUpWithADamagedOwnerAndDoNotDenyWhatItLost", symptom: "in vain until both have caught up",
}, {
	name:  "old-copy-overlooks-damage",
	edits: []edit{{"handoff/exchange.go", "p.cfg.Host.Distrust(ctx, p.partition, batch.Damaged)", "p.cfg.Host.Distrust(ctx, p.partition, nil)"}},
	pkg:   identity, scenario: "TestOldCopiesCatchUpWithADamagedOwnerAndDoNotDenyWhatItLost", symptom: "the lost key .* got 404",
}, {
	name:  "old-copy-votes",
	edits: []edit{{"internal/cluster/witness/lag.go", "return l.unless((*Lag).HasVotes)", "return nil"}},
	pkg:   identity, scenario: "TestAnOldCopyDoesNotVoteAgainstWhatItHasAccepted", symptom: "chosen twice",
}, {
	name:  "old-copy-recalls-no-vote",
	edits: []edit{{"internal/cluster/membership/recall.go", "a = a.recall(vote)", "_ = vote"}},
	pkg:   identity, scenario: "TestAnOldCopyRecallsAVoteWhoseOutcomeNobodyKnows", symptom: "was forgotten",
}, {
	name:  "old-copy-is-a-source",
	edits: []edit{{"handoff/exchange.go", "if their.Behind {", "if false {"}},
	pkg:   identity, scenario: "TestAMoveDoesNotTakeAnOldCopyForASource", symptom: "took the old copy",
}, {
	name:  "newest-process-wins",
	edits: []edit{{"internal/cluster/transport/book.go", "there.Uptime >= p.Uptime", "false"}},
	pkg:   identity, scenario: "TestPeersRefuseACloneThatCannotSeeItsOriginal", symptom: "was not refused",
}, {
	name:  "any-later-state-is-installed",
	edits: []edit{{"internal/cluster/membership/consensus.go", "!later.MayFollow(earlier)", "later == earlier"}},
	pkg:   identity, scenario: "TestAnOldCopyThatRanAsAClusterOfItsOwnStops", symptom: "the cluster was harmed",
}, {
	name:  "founder-does-not-listen",
	edits: []edit{{"internal/admin/lifecycle/found.go", "tasks.Sleep(ctx, listen, nil)", "tasks.Sleep(ctx, 0, nil)"}},
	pkg:   identity, scenario: "TestAWipedFounderServesNothing", symptom: "was not refused",
}, {
	name:  "roll-call-ends-at-a-dead-member",
	edits: []edit{{"internal/cluster/gossip/rollcall.go", "range circle {", "range circle[:1] {"}},
	pkg:   identity, scenario: "TestEveryMemberIsCalledWhileAnotherRuns", symptom: "was not refused",
}}
