// Package mutants shows that the tests catch bugs. Each mutant breaks one rule of
// the design with a small edit, and names a scripted scenario that must then fail every time.
// An overlay compiles all the edits into one binary, and the variable KVD_MUTANT chooses among them.
//
//	go test ./test/mutants                                       every edit still applies
//	go test ./test/mutants -mutants                              every scenario catches its mutant
//	go test ./test/mutants -v -mutants -run Scenario/NAME        one of them, with its failure
//	go test ./test/mutants -v -timeout 0 -simulate 200           which the first 200 seeds find
//	go test ./test/mutants -v -simulate 200 -run Finds/'A|B'     whether they find these two
package mutants
