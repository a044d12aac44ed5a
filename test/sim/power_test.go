package sim

import "github.com/kvd/kvd/storage/storagetest"

// Most steps of a journal are the same append, again and again. What is easy
// to get wrong lies just after a file has been named, so stops are likelier there.
const (
	usualStop = 0.002
	// namingStop is the chance at each of namingSteps after a file has been opened, renamed or removed.
	namingStop, namingSteps = 0.015, 5
)

// weakPower returns what decides, before each step of one machine's journal, whether the machine stops.
func (w *world) weakPower() func(storagetest.Step) bool {
	sinceNaming := 0
	return func(step storagetest.Step) bool {
		chance := usualStop
		if sinceNaming++; sinceNaming <= namingSteps {
			chance = namingStop
		}
		if step == storagetest.Naming {
			sinceNaming = 0
		}
		return w.troubled.Load() && w.calm.Err() == nil && w.dice.chance(chance)
	}
}
