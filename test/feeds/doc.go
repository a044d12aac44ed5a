// Package feeds plays the schedules that could make a change feed skip a change, go back, or repeat itself.
package feeds
