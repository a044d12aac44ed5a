// Package mutants shows that the tests catch bugs. Each mutant breaks one rule of
// the design with a small edit, which the compiler applies as an overlay, and names
// a scripted scenario that must then fail every time.
//
//	go test ./test/mutants                                      every edit still applies
//	go test ./test/mutants -timeout 0 -mutants                  every scenario catches its mutant
//	go test ./test/mutants -mutants -run Scenario/NAME -v       one of them, with its failure
//	go test ./test/mutants -timeout 0 -v -simulate 200          which the first 200 seeds find
package mutants
