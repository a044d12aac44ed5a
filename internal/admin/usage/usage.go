// Package usage tells an operator, for the whole cluster, what fills the disks and what
// keeps the nodes busy: the counts of each bucket, and the keys and requests that stand out.
package usage

import (
	"time"

	"github.com/kvd/kvd/internal/admin/lifecycle"
	"github.com/kvd/kvd/object"
)

// answerTimeout is how long a member has to answer from its memory.
const answerTimeout = 2 * time.Second

// A Reporter asks all members on behalf of one.
type Reporter struct{ member *lifecycle.Member }

// NewReporter returns the member's Reporter.
func NewReporter(member *lifecycle.Member) *Reporter { return &Reporter{member} }

// A Filter says whether the caller may know of a key. One without a name stands for its bucket, and without a bucket for its type.
type Filter func(object.Key) bool
