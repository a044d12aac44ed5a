// Package damage harms each file of a real data directory in each way, after a clean
// stop and after a crash, and checks that the node either refuses to start or never
// answers wrongly. Other places in the files are harmed with other seeds:
//
//	go test ./test/damage -from 2 -seeds 10
package damage
