// Package chaos tests the real kvd binary, in real processes on loopback, with
// kill -9, SIGSTOP, failing disks and cut or slowed links. It needs a Unix.
//
// By default the tests are small and assert nothing about speed. With -full they
// have their true sizes and time bounds, and log what they measure:
//
//	go test ./test/chaos -v -full -timeout 30m
//
// A long run takes a profile: riak1754, riak1754-kills, riak1754-sets or links.
// Several may run side by side.
//
//	go test ./test/chaos -v -profile riak1754 -duration 15m -timeout 30m -report /tmp/reports
package chaos
