// Package healing scripts failures on simulated clusters: of disks, records, clocks
// and the network. It checks that the cluster mends itself, and that sweeps forget
// nothing too early.
package healing
