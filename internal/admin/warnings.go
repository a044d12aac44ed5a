package admin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/kvd/kvd/internal/cluster/clock"
	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/ring"
	"github.com/kvd/kvd/vnode"
)

// A warning is read by someone who has not read the manual. Its text says what has happened and
// what that means for requests. Its advice says what to do, and is the same for all with its code.

const diskNearlyFull = "disk-nearly-full"

// clusterWarnings are those that any member can tell by itself.
func (a *Admin) clusterWarnings(state *ring.State, alive map[ring.NodeID]bool) []Warning {
	warnings := []Warning{}
	members, voters := state.Members(), state.Voters()
	if up := len(slices.DeleteFunc(slices.Clone(voters), func(id ring.NodeID) bool { return !alive[id] })); up <= len(voters)/2 {
		joiners := ""
		if len(voters) < len(members) {
			joiners = ", leaving out those that are still joining"
		}
		warnings = append(warnings, Warning{
			Code: "no-majority",
			Text: fmt.Sprintf("Only %d of %d members can be reached%s. Until more than half can, requests fail for keys with too few copies in reach, "+
				"and members, bucket settings and tokens cannot be changed.", up, len(voters), joiners),
			Advice: "Start the other members, or mend the network. If they are gone for good, see kvd recover --help.",
		})
	}
	for _, m := range members {
		if !alive[m.ID] {
			warnings = append(warnings, Warning{
				Code: "member-down", Member: m.Name,
				Text:   fmt.Sprintf("%s is down, or cut off from %s. Requests for its keys work only while most of their copies are up.", m.Name, a.Name()),
				Advice: "Start it again, and it catches up by itself. If it is gone for good, run kvd remove NAME. Until then, deleting frees no disk space.",
			})
		}
	}
	if len(members) < state.Replicas() {
		effect := "Requests fail as soon as one member is down."
		if len(members) > 2 {
			effect = "Fewer can be lost before requests fail."
		}
		warnings = append(warnings, Warning{
			Code:   "few-members",
			Text:   fmt.Sprintf("Each key has %d of the %d copies wanted, as there are too few members. %s", len(members), state.Replicas(), effect),
			Advice: "Add nodes with kvd serve --join, or ask for fewer copies with kvd replicas N.",
		})
	}
	return warnings
}

// ownWarnings are those that only this node can tell.
func (a *Admin) ownWarnings(usage vnode.Usage) (warnings []wire.Warning) {
	name := a.Name()
	warn := func(code, text, advice string) {
		warnings = append(warnings, wire.Warning{Code: code, Text: text, Advice: advice})
	}
	if a.DB.NearlyFull() {
		warn(diskNearlyFull,
			fmt.Sprintf("The disk of %s is nearly full, so it takes no new values. A write fails if most copies of its key are on such disks; reads and deletes work.", name),
			"Free some space on that disk, delete data, or add a node.")
	}
	if usage.HintsFull {
		warn("hints-full",
			fmt.Sprintf("%s has no room for more of the writes that it keeps for members that are down (hints). Only sloppy writes, which rely on those, may fail.", name),
			"Bring those members back, and they fetch what they missed. For more room, raise --max-hint-bytes.")
	}
	if usage.Damaged > 0 {
		for key, err := range a.Host.Damaged() {
			which := fmt.Sprint("such as ", key)
			if err != nil {
				which = fmt.Sprintf("which it cannot list (%v)", err)
			}
			warn("damaged-records",
				fmt.Sprintf("%s has %s, %s. Reads of such a key rely on its other copies.", name, english.Plural(int(usage.Damaged), "damaged record", ""), which),
				"Check that disk. A record is mended once all its other copies are up. If none of them is whole, write the key again.")
			break
		}
	}
	if a.Witness.Lag() != nil {
		warn("old-copy",
			fmt.Sprintf("%s was started from an old copy of its data, so requests cannot rely on it until it has caught up. It waits for %v.",
				name, cmp.Or(a.Jobs.CatchUpStall(), errors.New("the other members"))),
			"Keep all members up, and it catches up by itself. If one that it waits for is gone for good, run kvd remove NAME --force.")
	}
	doubted, wrong := a.Clock.Doubt()
	dispute, disputed := errors.AsType[clock.Dispute](wrong)
	switch ahead := time.Duration(a.Clock.Now() - a.Clock.Wall()); {
	case disputed:
		warn("clock-wrong",
			fmt.Sprintf("The clock of %s is %s away from the other members'. It refuses clients' requests, and still keeps its copies.", name, dispute.Apart),
			"Set its clock right, as with NTP. It then recovers by itself.")
	case doubted:
		warn("clock-unchecked",
			fmt.Sprintf("%s has just started or its clock has jumped, and no other member has confirmed the time. "+
				"It refuses writes that depend on the time: those that expire, and those where the last write wins.", name),
			"Bring another member back, or mend the network.")
	case ahead > clock.MaxSkew:
		warn("clock-set-back",
			fmt.Sprintf("The clock of %s has been set back by %s. Until that much time has passed, values do not expire, deleting frees no disk space, "+
				"and an earlier write may win over a later one.", name, ahead.Round(time.Second)),
			"Wait, or if that is too long, back up and restore into a new cluster.")
	}
	if failure := a.Jobs.SweepFailure(); failure != nil {
		warn("sweep-abandoned",
			fmt.Sprintf("%s could not finish the last clean-up of deleted data (%v). Requests are not affected, but that data keeps its disk space.", name, failure),
			"It is tried again by itself. If this lasts, see that all members are up.")
	}
	return warnings
}

// about returns a member's own warnings as the status has them.
func about(member string, own []wire.Warning) (warnings []Warning) {
	for _, w := range own {
		warnings = append(warnings, Warning{Code: w.Code, Member: member, Text: w.Text, Advice: w.Advice})
	}
	return warnings
}
