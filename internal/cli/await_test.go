package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvd/kvd/internal/admin"
)

// seen is node's status, with members written as "name/id/state".
func seen(node string, epoch uint64, move *admin.Move, members ...string) *admin.Status {
	s := &admin.Status{Node: node, Cluster: "ours", Epoch: epoch, Replicas: 3, Move: move, Settled: move == nil}
	for _, m := range members {
		parts := strings.Split(m, "/")
		s.Members = append(s.Members, admin.Member{Name: parts[0], ID: parts[1], State: parts[2]})
	}
	return s
}

func TestWaitingEndsOnlyOnProof(t *testing.T) {
	moving := &admin.Move{Copies: 4}
	before, leaving := seen("a", 1, nil, "a/1/active", "b/2/active"), seen("a", 2, moving, "a/1/active", "b/2/leaving")
	gone := seen("a", 4, nil, "a/1/active")
	leave, join := admin.Change{Action: admin.Leave, Name: "b"}, admin.Change{Action: admin.Join}
	for name, c := range map[string]struct {
		change admin.Change
		// answers are given in turn, the last for ever. A nil one is silence.
		answers []*admin.Status
		failure string
	}{
		"silence is not done":         {leave, []*admin.Status{leaving, nil}, "cannot tell"},
		"a restart is waited out":     {leave, []*admin.Status{leaving, nil, nil, gone}, ""},
		"an older epoch says nothing": {leave, []*admin.Status{before, leaving, gone}, ""},
		"a wiped node says nothing":   {leave, []*admin.Status{leaving, {Cluster: "new", Epoch: 9, Settled: true}}, "another cluster"},
		"a cancelled leave fails":     {leave, []*admin.Status{leaving, seen("a", 3, nil, "a/1/active", "b/2/active")}, "cancelled"},
		"a namesake is another node":  {leave, []*admin.Status{leaving, seen("a", 6, nil, "a/1/active", "b/3/active")}, ""},
		"a removed leaver's copies":   {leave, []*admin.Status{leaving, seen("a", 3, moving, "a/1/active"), gone}, ""},
		"the leaver's own last word":  {leave, []*admin.Status{leaving, seen("b", 4, moving, "a/1/active")}, ""},
		"a cancelled join fails":      {join, []*admin.Status{seen("a", 2, moving, "a/1/joining"), seen("a", 3, nil)}, "cancelled"},
		"cancelled replicas fail":     {admin.Change{Action: admin.SetReplicas, Replicas: 5}, []*admin.Status{gone}, "replicas is now 3"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				polls, last := 0, time.Now()
				poll := func(context.Context) (admin.Status, error) {
					if gap := time.Since(last); gap > 250*time.Millisecond {
						t.Errorf("%s between polls could miss a leaver's last answers", gap)
					}
					answer := c.answers[min(polls, len(c.answers)-1)]
					if polls, last = polls+1, time.Now(); answer == nil {
						return admin.Status{}, errors.New("connection refused")
					}
					return *answer, nil
				}
				err := await(t.Context(), poll, goalOf(c.change, *before), 2, newProgress(&process{stderr: &buffer{}}))
				if (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) || polls < len(c.answers) {
					t.Errorf("after %d of %d answers: %v, want %q", polls, len(c.answers), err, c.failure)
				}
			})
		})
	}
}

func TestPlainProgressIsSparseAndTellsALastingStallOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stderr buffer
		shown := newProgress(&process{stderr: &stderr})
		for i := range int(10 * time.Minute / pollEvery) {
			shown.show(admin.Move{
				Copies: 8, CopiesDone: 2, Bytes: 3 << 20, BytesPerSecond: 1 << 10, SecondsLeft: 90,
				WaitingFor: []string{"c is down", fmt.Sprint("a brief hitch ", i)},
			})
			time.Sleep(pollEvery)
		}
		text := stderr.String()
		if !strings.HasPrefix(text, "Moving: 2/8 copies, 3.0 MiB at 1.0 KiB/s, 1m30s left\nWaiting: c is down\n") ||
			strings.Count(text, "Waiting") != 1 || strings.Count(text, "Moving") != 14 {
			t.Errorf("ten minutes printed:\n%s", text)
		}
	})
}
