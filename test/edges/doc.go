// Package edges scripts schedules in which two rules meet and a write could fall
// between them: clocks against last-write-wins, and one failure on top of another.
// It also tests admission under overload, and fuzzes what arrives at a node's two ports.
package edges
