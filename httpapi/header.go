package httpapi

import (
	"net/http"
	"strings"
)

// A header is that of a response, or of a part of one.
type header struct {
	http.Header
	// room is where the next values go, so that each needs no slice of its own.
	room []string
}

// usualHeaders is how many the answer to a read has, without the user's metadata.
const usualHeaders = 14

// set is Set for a name that is already in canonical form.
func (h *header) set(name, value string) {
	if len(h.room) == 0 {
		h.room = make([]string, usualHeaders)
	}
	h.room[0] = value
	h.Header[name], h.room = h.room[:1:1], h.room[1:]
}

// maxLineBytes is below the 64 KiB of one header line that Python reads. Only
// a value that was stored with large metadata has a list that is longer.
const maxLineBytes = 60 << 10

// joinLines returns the items of a list as the fewest header lines.
func joinLines(items []string) []string {
	if len(items) == 1 {
		return items
	}
	var lines []string
	first, size := 0, 0
	for i, item := range items {
		size += len(item) + len(", ")
		if size > maxLineBytes && i > first {
			lines = append(lines, strings.Join(items[first:i], ", "))
			first, size = i, len(item)
		}
	}
	return append(lines, strings.Join(items[first:], ", "))
}
