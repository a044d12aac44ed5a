// Package install tests the ways in which kvd reaches its users: the files under
// deploy/, and the go command outside the checkout. The latter needs git and the
// module proxy, and tests the last commit rather than the working tree.
//
//	go test ./test/install -install
package install
