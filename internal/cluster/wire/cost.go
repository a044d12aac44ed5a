package wire

import "github.com/kvd/kvd/internal/base/budget"

// maxInspected stands for the size of the record that an Inspect finds, which its sender cannot know.
const maxInspected = 64 << 20

// MaxReply returns how many bytes of records the reply to a request may carry.
func MaxReply(request Message) int {
	switch m := request.(type) {
	case *Read:
		return m.MaxBytes
	case *PrepareKey:
		return m.MaxBytes
	case *Pull:
		return m.MaxBytes
	case *Inspect:
		return maxInspected
	}
	return 0
}

// IsBulk reports whether a request is part of a batch or a query, or reads a
// large record. Such work must not crowd out single small requests.
func IsBulk(request Message) bool {
	switch m := request.(type) {
	case *Read:
		return m.Bulk || m.MaxBytes > budget.Small
	case *Store:
		return m.Bulk
	case *Forward:
		return m.Write.Bulk
	case *Propose:
		return m.Write.Bulk
	case *PrepareKey:
		return m.Bulk || m.MaxBytes > budget.Small
	case *AcceptKey:
		return m.Bulk
	case *Scan:
		return true
	}
	return false
}

// ReadOnly reports whether a reply carries data, and answers a request that changed nothing.
func ReadOnly(reply Message) bool {
	switch reply.(type) {
	case *Found, *KeyPromise, *Scanned, *Changes, *Rows, *Leaves, *Counts, *Top:
		return true
	}
	return false
}
