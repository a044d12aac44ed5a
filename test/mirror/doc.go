// Package mirror holds scripted scenarios for the engine of kvd mirror. Each runs it
// between two simulated clusters, and holds, repeats or cuts off its requests.
package mirror
