// Package sim runs real nodes in simulated time, on a fake network and fake
// disks, under a workload and faults that a seed chooses. Then it heals
// everything, demands progress, checks the clients' history, and audits what the nodes did.
//
//	go test ./test/sim                        a fixed handful of seeds
//	go test ./test/sim -seeds 5000 -from 1    a range; add -v for the counts of rare paths
//	go test ./test/sim -seed 17 -count 50     one seed
//	go test ./test/sim -v -large              also the clusters of 100
//
// A seed does not fix the order of goroutines, so a failure may take several runs to repeat.
package sim
