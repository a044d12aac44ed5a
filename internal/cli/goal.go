package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kvd/kvd/internal/admin"
	"github.com/kvd/kvd/internal/cli/screen"
)

// A goal is what a change is meant to bring about.
type goal struct {
	// intent and outcome are sentences for before and after.
	intent, outcome string
	// cluster is the one to watch. It is empty for a join, which changes it.
	cluster string
	// reached judges a status that knows of the change. An error means that it never will be.
	reached func(admin.Status) (bool, error)
}

func goalOf(change admin.Change, before admin.Status) goal {
	g := goal{cluster: before.Cluster, reached: func(s admin.Status) (bool, error) { return s.Settled, nil }}
	switch name := change.Name; change.Action {
	case admin.Join:
		g.intent, g.outcome = fmt.Sprintf("%s joins the cluster of %s.", before.Node, change.Peer), before.Node+" has joined, and holds its share of the data."
		g.cluster, g.reached = "", joined(follow(before.Node, before))
	case admin.Leave:
		g.intent, g.outcome = name+" leaves the cluster.", name+" has handed everything over, and left."
		g.reached = left(follow(name, before))
	case admin.Remove:
		g.intent, g.outcome = name+" is removed for good.", name+" is removed, and the data has moved."
	case admin.SetReplicas:
		g.intent = fmt.Sprintf("Replicas go from %d to %d.", before.Replicas, change.Replicas)
		g.outcome = fmt.Sprintf("The cluster has settled with %s.", screen.Count(change.Replicas, "replica"))
		g.reached = func(s admin.Status) (bool, error) {
			if s.Replicas != change.Replicas {
				return false, fmt.Errorf("the change was cancelled or overruled: replicas is now %d", s.Replicas)
			}
			return s.Settled, nil
		}
	case admin.Cancel:
		g.intent, g.outcome = cancelIntent(before), "The cluster has settled."
	}
	g.intent += fewerCopies(change, before)
	return g
}

// fewerCopies returns the sentences for a change that leaves each key with fewer copies, and otherwise "".
// The plan does not show that, since dropping a copy moves no data.
func fewerCopies(change admin.Change, before admin.Status) string {
	if change.Action == admin.Join || change.Action == admin.Cancel || before.Partitions == 0 {
		return ""
	}
	owned, staying := 0, 0
	for _, m := range before.Members {
		owned += strings.Count(m.Ring, "o") + strings.Count(m.Ring, "-")
		if m.State != "leaving" && m.Name != change.Name {
			staying++
		}
	}
	// After a removal some partitions are short of an owner, so this rounds up.
	now, after := (owned+before.Partitions-1)/before.Partitions, min(cmp.Or(change.Replicas, before.Replicas), staying)
	if after >= now {
		return ""
	}
	text := fmt.Sprintf(" Copies are dropped: each key will have %d instead of %d.", after, now)
	if after == 1 {
		text += " A lost disk will then lose its keys for good."
	}
	return text
}

// A subject is the member that a change is about. A later node may take its name, but not its ID.
type subject struct{ name, id string }

func follow(name string, before admin.Status) subject {
	m, _ := subject{name: name}.in(before)
	return subject{name, m.ID}
}

func (who subject) in(s admin.Status) (admin.Member, bool) {
	i := slices.IndexFunc(s.Members, func(m admin.Member) bool { return m.ID == who.id || who.id == "" && m.Name == who.name })
	if i < 0 {
		return admin.Member{}, false
	}
	return s.Members[i], true
}

func joined(who subject) func(admin.Status) (bool, error) {
	return func(s admin.Status) (bool, error) {
		m, listed := who.in(s)
		if !listed {
			return false, fmt.Errorf("the join was cancelled: %s is no longer a member", who.name)
		}
		return m.State != "joining", nil
	}
}

func left(who subject) func(admin.Status) (bool, error) {
	return func(s admin.Status) (bool, error) {
		m, listed := who.in(s)
		if listed && m.State != "leaving" {
			return false, fmt.Errorf("the leave was cancelled: %s stays a member", who.name)
		}
		// Being unlisted is not enough. A leaver that died and was removed is unlisted too, while
		// the survivors still make its copies, so wait for those. But if the leaver itself
		// answers, it has finished, and will stop before any other move can be seen to end.
		return !listed && (s.Node == who.name || s.Move == nil || s.Move.Copies == 0), nil
	}
}

func cancelIntent(before admin.Status) string {
	if before.Settled {
		return "There is no move to cancel."
	}
	effects := []string{"The moves in progress are turned back"}
	for _, m := range before.Members {
		switch {
		case m.State == "joining":
			effects = append(effects, m.Name+" is removed")
		case m.State == "leaving" && m.Partitions > 0:
			effects = append(effects, m.Name+" stays")
		}
	}
	return strings.Join(effects, "; ") + "."
}
