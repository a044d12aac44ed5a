// Package browser tests the status page in headless Chromium, which must be on
// PATH. It is a module of its own, so that kvd does not depend on the driver.
//
//	cd test/browser && go test .
//	go test . -screenshots DIR
package browser
