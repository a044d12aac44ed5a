package cli

import (
	"strings"
	"testing"
)

func TestAChangeThatLeavesFewerCopiesSaysSo(t *testing.T) {
	t.Parallel()
	const fewer = "Copies are dropped: each key will have 1 instead of 2. A lost disk will then lose its keys for good."
	a := serveNew(t, "a")
	b := a.join("b")
	for _, harmless := range []string{"2", "5"} { // two members keep two copies either way
		if said := a.kvd("replicas", harmless, "--dry-run").exits(exitDone).stdout.String(); strings.Contains(said, "dropped") {
			t.Errorf("no copy goes, and it says: %s", said)
		}
	}
	a.kvd("replicas", "1", "--dry-run").exits(exitDone, fewer)
	a.kvd("leave", "b", "--force", "--dry-run").exits(exitDone, fewer)
	b.stop()
	a.kvd("remove", "b", "--force", "--dry-run").exits(exitDone, fewer)
}
