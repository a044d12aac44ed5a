package httpapi

import "strings"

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
