package mutants

const (
	peerTests     = "internal/cluster/peer"
	fakediskTests = "test/internal/fakedisk"
)

// Under overload memory stays bounded, no wait is circular, and single requests go on.
var admissionMutants = []mutant{{
	name:  "reply-is-dropped-at-a-full-queue",
	edits: []edit{{"internal/cluster/peer/request.go", "out.Done != nil || !wire.ReadOnly(m)", "out.Done != nil"}},
	pkg:   peerTests, scenario: "TestAReplyDoesNotVanishAtAFullQueue", symptom: "a reply vanished",
}, {
	name:  "dropped-answer-leaves-no-refusal",
	edits: []edit{{"internal/cluster/peer/request.go", "r.reply(undeliveredRefusal(err))", ""}},
	pkg:   peerTests, scenario: "TestAReplyDoesNotVanishAtAFullQueue", symptom: "a reply vanished",
}, {
	name:  "replica-ignores-the-origins-room",
	edits: []edit{{"vnode/serve.go", "objectRow(m.Key).upTo(m.MaxBytes)", "objectRow(m.Key)"}},
	pkg:   edges, scenario: "TestAReplicaSendsALargeRecordOnlyWhenTheOriginHasRoomForIt", symptom: "before there was room",
}, {
	name:  "origin-does-not-ask-again",
	edits: []edit{{"coordinator/get.go", "refused && refusal.Code == wire.TooLarge", "false && refusal.Code == wire.TooLarge"}},
	pkg:   edges, scenario: "TestAReplicaSendsALargeRecordOnlyWhenTheOriginHasRoomForIt", symptom: "did not get the record",
}, {
	name:  "origin-forwards-with-its-reservation",
	edits: []edit{{"coordinator/drive.go", ".(*wire.Forward); forward {", ".(*wire.Forward); forward && false {"}},
	pkg:   edges, scenario: "TestAnOriginHoldsNoMemoryWhileItWaitsForAnOwner", symptom: "found no room",
}, {
	name:  "bulk-shares-the-connection",
	edits: []edit{{"internal/cluster/peer/hub.go", "(bulk || out.Size() > budget.Small)", "out.Size() > budget.Small"}},
	pkg:   peerTests, scenario: "TestBulkWorkSharesNoQueueOrQuotaWithSingleRequests", symptom: "competes with single requests",
}, {
	name:  "bulk-shares-the-quota",
	edits: []edit{{"internal/cluster/peer/admission.go", "return &q.bulk", "return &q.byClass[class]"}},
	pkg:   peerTests, scenario: "TestBulkWorkSharesNoQueueOrQuotaWithSingleRequests", symptom: "competes with single requests",
}, {
	name:  "bulk-fills-the-disks-queue",
	edits: []edit{{"storage/commit.go", "b.Bulk && db.waiting >= maxBulkQueueBytes", "false"}},
	pkg:   fakediskTests, scenario: "TestBulkBatchesAreRefusedFirstAndLeaveRoomForOthers", symptom: "too many writes are waiting",
}, {
	name:  "batch-waits-for-the-clock-together",
	edits: []edit{{"coordinator/write.go", "began, ok := c.tryBeginPlain(w)", "began, err := c.beginWrite(ctx, w, start.Add(w.Timeout))\nok := err == nil"}},
	pkg:   requests, scenario: "TestAPutThatWaitsForTheClockHoldsUpNoOtherOfItsBatch", symptom: "want success",
}, {
	name:  "burst-covers-a-later-time",
	edits: []edit{{"internal/cluster/peer/receive.go", " && header.Time <= b.cleared.Time", ""}},
	pkg:   peerTests, scenario: "TestABurstIsServedButForTheRequestThatFailsACheck", symptom: "has the wrong answer",
}, {
	name:  "burst-covers-a-later-epoch",
	edits: []edit{{"internal/cluster/peer/receive.go", " && header.Epoch <= b.cleared.Epoch", ""}},
	pkg:   peerTests, scenario: "TestABurstIsServedButForTheRequestThatFailsACheck", symptom: "has the wrong answer",
}, {
	name:  "burst-covers-an-earlier-fence",
	edits: []edit{{"internal/cluster/peer/receive.go", " && header.Fenced >= b.cleared.Fenced", ""}},
	pkg:   peerTests, scenario: "TestABurstIsServedButForTheRequestThatFailsACheck", symptom: "has the wrong answer",
}, {
	name:  "transfers-share-the-connection",
	edits: []edit{{"internal/cluster/peer/hub.go", "return transport.Background, out", "return transport.Requests, out"}},
	pkg:   edges, scenario: "TestSingleRequestsGoOnDuringATransfer", symptom: "competes with single requests",
}, {
	name:  "hints-are-not-bulk",
	edits: []edit{{"internal/cluster/wire/data.go", "m.Purpose == Hint", "false"}},
	pkg:   edges, scenario: "TestSingleRequestsGoOnWhileHintsAreDelivered", symptom: "competes with single requests",
}}
