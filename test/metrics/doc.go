// Package metrics tests that a cluster's metrics follow what happens to it, and
// that the manual and the alert rules speak of those that exist.
package metrics
