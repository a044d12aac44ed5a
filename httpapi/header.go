package httpapi

import "net/http"

// A header is that of a response, or of a part of one.
type header struct {
	http.Header
	// room is where the next values go, so that each needs no slice of its own.
	room []string
}

// usualHeaders is how many the answer to a read has, without the user's metadata.
const usualHeaders = 12

// set is Set for a name that is already in canonical form.
func (h *header) set(name, value string) {
	if len(h.room) == 0 {
		h.room = make([]string, usualHeaders)
	}
	h.room[0] = value
	h.Header[name], h.room = h.room[:1:1], h.room[1:]
}
