// Package metrics tests that a cluster's metrics follow what happens to it, and
// that the manual, the alert rules and the dashboard speak of those that exist.
package metrics
