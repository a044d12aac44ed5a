package ring

import (
	"fmt"

	"pgregory.net/rapid"
)

// change is a transition with its arguments chosen, so that it can be repeated.
type change struct {
	name  string
	apply func(*State) (*State, error)
}

// changer draws changes, some of which the state must refuse.
type changer struct {
	zones   []string
	weights []int
	last    NodeID
}

func newChanger(t *rapid.T) *changer {
	return &changer{
		zones:   []string{"", "a", "b", "c", "d"}[:rapid.IntRange(1, 5).Draw(t, "zones")],
		weights: rapid.SampledFrom([][]int{{1}, {2, 3, 4}, {1, 2, 7, 100, 1000}}).Draw(t, "weights"),
	}
}

func (c *changer) member(t *rapid.T, id NodeID) Member {
	m := node(id)
	m.Zone = rapid.SampledFrom(c.zones).Draw(t, "zone")
	m.Weight = rapid.SampledFrom(c.weights).Draw(t, "weight")
	return m
}

func (c *changer) newcomer(t *rapid.T) Member {
	c.last++
	return c.member(t, c.last)
}

func (c *changer) found(t *rapid.T, partitions ...int) *State {
	ok := must(t)
	s := ok(Found(7, c.newcomer(t), rapid.SampledFrom(partitions).Draw(t, "partitions"), rapid.IntRange(1, 4).Draw(t, "replicas")))
	for range rapid.IntRange(0, 8).Draw(t, "joiners") {
		s = ok(s.Join(c.newcomer(t)))
	}
	return ok(s.Finish())
}

var (
	planning = []string{"join", "join", "leave", "remove", "replace", "update", "replicas"}
	others   = []string{"finish", "finish", "cancel", "depart", "props", "sweep"}
)

func (c *changer) draw(t *rapid.T, s *State, kinds []string) change {
	id := rapid.SampledFrom(s.Members()).Draw(t, "member").ID
	force := rapid.Bool().Draw(t, "force")
	n := rapid.IntRange(1, MaxReplicas).Draw(t, "n")
	fresh, updated := c.newcomer(t), c.member(t, id)
	kind := rapid.SampledFrom(kinds).Draw(t, "kind")
	return change{kind, func(s *State) (*State, error) {
		switch kind {
		case "join":
			return s.Join(fresh)
		case "leave":
			return s.Leave(id, force)
		case "remove":
			return s.Remove(id, force)
		case "replace":
			return s.Replace(id, fresh, force)
		case "update":
			return s.Update(updated)
		case "replicas":
			return s.SetReplicas(n)
		case "finish":
			return s.Finish()
		case "cancel":
			return s.Cancel()
		case "depart":
			return s.Depart(id)
		case "props":
			return s.WithProps(Scope{Type: "t", Bucket: fresh.Zone}, map[string]string{"n": fmt.Sprint(n)})
		}
		return s.WithSweep(s.Swept(), int64(n), int64(n-1))
	}}
}
