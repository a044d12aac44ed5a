package ring

import (
	"fmt"
	"testing"
)

func BenchmarkPlan(b *testing.B) {
	for _, c := range []struct{ nodes, zones, partitions int }{
		{100, 1, 256}, {100, 5, 256}, {100, 5, MaxPartitions}, {MaxMembers - 1, 5, MaxPartitions},
	} {
		s := settled(b, c.nodes, c.zones, c.partitions, 3)
		run := func(name string, change func() (*State, error)) {
			b.Run(fmt.Sprintf("%s/nodes=%d/zones=%d/partitions=%d", name, c.nodes, c.zones, c.partitions), func(b *testing.B) {
				for b.Loop() {
					must(b)(change())
				}
			})
		}
		run("join", func() (*State, error) { return s.Join(node(5000)) })
		run("remove", func() (*State, error) { return s.Remove(2, false) })
		run("replicas", func() (*State, error) { return s.SetReplicas(MaxReplicas) })
	}
}
