// Package state holds scenarios on the cluster state itself: one that is very large,
// and one whose feature level is too high.
package state
