// Package formats keeps what earlier versions of kvd wrote, and checks that this
// one reads all of it. Each directory under testdata is one version's fixture.
//
// A fixture that has been released is never changed. When a format changes, add one:
//
//	go test ./test/formats -write NAME
package formats
