package ring

import "fmt"

// A Level is a cluster's feature level. Each one above the first stands for things
// in rows or in the state that an older kvd would drop when it stored them again.
type Level uint32

const (
	firstLevel Level = 1
	// dropLevel has the generations of buckets. A cluster's first drop raises it to that.
	dropLevel Level = 2
	// MaxLevel is the highest level that this kvd honours.
	MaxLevel = dropLevel
)

// Level returns the cluster's feature level.
func (s *State) Level() Level { return s.level }

// A LevelError is the error for a state or a delta whose level is above MaxLevel.
// Nothing else in it is read, so no State of such a level ever exists in this kvd.
type LevelError struct{ Level Level }

func (e *LevelError) Error() string {
	return fmt.Sprintf("the cluster is at feature level %d, but this kvd supports only levels up to %d; upgrade kvd on this node", e.Level, MaxLevel)
}

func (l Level) check() error {
	if l > MaxLevel {
		return &LevelError{l}
	}
	return nil
}
