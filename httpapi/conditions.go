package httpapi

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/kvd/kvd/internal/service"
)

var conditionHeaders = []string{"X-Riak-If-Not-Modified", "If-Match", "If-None-Match", "If-Unmodified-Since"}

// parseCondition returns what a write's conditional headers ask for.
func (c *call) parseCondition() (service.Condition, error) {
	match, matchErr := c.conditionHeader("If-Match")
	noneMatch, noneMatchErr := c.conditionHeader("If-None-Match")
	token, tokenErr := c.conditionHeader("X-Riak-If-Not-Modified")
	date := c.r.Header.Get("If-Unmodified-Since")
	condition := service.Condition{
		// If-None-Match compares weakly, so W/"a" is "a". In If-Match a weak tag matches nothing.
		Match: parseTags(match), NoneMatch: parseTags(strings.ReplaceAll(noneMatch, `W/"`, `"`)), NotModified: token,
		Spelling: service.Spelling{Match: match, NoneMatch: noneMatch, UnmodifiedSince: date},
	}
	if date != "" {
		// HTTP requires that a date which cannot be read is ignored.
		if since, err := http.ParseTime(date); err == nil {
			condition.UnmodifiedSince = &since
		}
	}
	return condition, cmp.Or(matchErr, noneMatchErr, tokenErr)
}

// conditionHeader refuses an empty header: an unset variable in a script must not turn a guarded write into a blind one.
func (c *call) conditionHeader(name string) (string, error) {
	lines := c.r.Header[name]
	if text := strings.Join(lines, ","); text != "" || lines == nil {
		return text, nil
	}
	return "", badRequest("the header %s is empty", name)
}

// parseTags can split at every comma, since kvd's own tags have none. An item that
// is no tag becomes "", which no value has, so that the condition does not vanish.
func parseTags(list string) (tags []string) {
	if list == "" {
		return nil
	}
	for item := range strings.SplitSeq(list, ",") {
		item = strings.TrimSpace(item)
		switch {
		case item == "*":
			tags = append(tags, service.AnyTag)
		case len(item) > 2 && item[0] == '"' && item[len(item)-1] == '"' && item != `"*"`:
			tags = append(tags, item[1:len(item)-1])
		default:
			tags = append(tags, "")
		}
	}
	return tags
}
