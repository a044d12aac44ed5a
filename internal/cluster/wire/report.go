package wire

import "time"

// GetReport asks a member how it is. Report answers.
type GetReport struct{}

// Report is what a member says of itself, for an operator.
type Report struct {
	Version  string
	Uptime   time.Duration
	DiskFree int64
	// What it holds.
	Keys, Bytes, Hints, Tombstones, Receipts int64
	Load                                     Load
	// Warnings are only those about the member itself.
	Warnings []Warning
}

// Load is what clients have lately asked of a member.
type Load struct {
	// These are per second.
	Reads, Writes, Queries, Failures float64
	// These are of reads and writes, and zero if there was none.
	P50, P99 time.Duration
}

// A Warning is something that an operator should know, and what to do about it.
type Warning struct{ Code, Text, Advice string }

// A member whose clock is wrong must be able to say so.
func (*GetReport) class() Class { return Basic }
func (*Report) class() Class    { return Basic }
