package riak

import (
	"net/http"
	"regexp"
	"strings"
	"time"
)

// Riak sends metadata that was written over Protocol Buffers as a header of the entry's own name. It strips the spaces
// around the value, and joins it to any header of that name. Such an entry can be noticed, but not recovered.

// usual describes a response that has no value, and so only the server's headers or a proxy's.
type usual struct {
	header http.Header
	// ahead is how far the server's clock is ahead of this one.
	ahead time.Duration
}

// dateTolerance allows for a slow response, and for the clocks of several nodes behind one address.
const dateTolerance = 5 * time.Minute

func usualOf(h http.Header) *usual {
	u := &usual{header: h}
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		u.ahead = time.Until(date)
	}
	return u
}

// The forms of the headers that Riak gives every value, and of those that it or a cache may add to a whole response.
var (
	anything   = regexp.MustCompile(``)
	valueForms = map[string]*regexp.Regexp{
		"Content-Type": anything, "Link": anything, // they are parsed later
		"Content-Encoding": regexp.MustCompile(`^[^,]*$`),
		"Etag":             regexp.MustCompile(`^[^, ]*$`),
		"Last-Modified":    regexp.MustCompile(`^\w+, [^,]* GMT$`),
	}
	responseForms = map[string]*regexp.Regexp{
		"X-Riak-Vclock": anything, "Content-Length": anything,
		"Connection":    regexp.MustCompile(`^(?i)(keep-alive|close)$`),
		"Keep-Alive":    regexp.MustCompile(`^((timeout|max)=\d+(, ?|$))+$`),
		"Accept-Ranges": regexp.MustCompile(`^(bytes|none)$`),
	}
)

// mayBeMeta reports whether a header of Riak's is, or contains, an entry that was written over Protocol Buffers.
// alone says that it is a header of the whole response, and not of one part.
func (u *usual) mayBeMeta(name string, lines []string, alone bool) bool {
	line, ordinary := strings.Join(lines, ", "), strings.Join(u.header[name], ", ")
	switch {
	case strings.HasPrefix(name, "X-Riak-Index-"):
		return false
	case strings.HasPrefix(name, "X-Riak-Meta-"):
		return len(lines) > 1
	case valueForms[name] != nil:
		return !valueForms[name].MatchString(line)
	case !alone:
		return true
	case responseForms[name] != nil:
		return !responseForms[name].MatchString(line)
	case name == "Date": // the server sends its own only if the value has none
		date, err := http.ParseTime(line)
		return err != nil || (time.Until(date)-u.ahead).Abs() > dateTolerance
	case name == "Server":
		return ordinary != "" && line != ordinary
	case name == "Vary":
		return variesOddly(line, ordinary)
	}
	return u.header[name] == nil || strings.Count(line, ",") > strings.Count(ordinary, ",")
}

func variesOddly(line, ordinary string) bool {
	for item := range strings.SplitSeq(strings.ToLower(line), ",") {
		if item = strings.TrimSpace(item); !strings.HasPrefix(item, "accept") && !strings.Contains(strings.ToLower(ordinary), item) {
			return true
		}
	}
	return false
}
