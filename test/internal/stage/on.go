package stage

import (
	"testing"

	"github.com/kvd/kvd/test/internal/rig"
)

// On lends the vocabulary to a simulated cluster that a test has set up itself,
// with its own settings and buckets. Logged then finds nothing.
func On(t *testing.T, c *rig.Cluster) *Stage { return &Stage{Cluster: c, t: t} }
