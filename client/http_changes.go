package client

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/kvd/kvd/client/failover"
	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/backend"
)

func (c httpCall) Changes(ctx context.Context, f backend.Follow) (page api.Changes, _ *backend.Failure) {
	path := bucketPath(f.Scope) + "/changes?wait=" + strconv.FormatFloat(f.Wait.Seconds(), 'f', -1, 64) + param("since", f.Since) + param("prefix", f.Prefix)
	if f.PageSize > 0 {
		path += param("max_results", strconv.Itoa(f.PageSize))
	}
	a := c.Poll(ctx, failover.Request{Method: http.MethodGet, Path: path, Header: http.Header{"Accept": {api.RawValuesType}}}, f.Wait)
	if failure := expect(a, http.StatusOK); failure != nil {
		return page, failure
	}
	document, values := splitRaw(a)
	whole := json.Unmarshal(document, &page) == nil && page.Cursor != ""
	for _, e := range page.Changes {
		whole = whole && values.fill(e.Siblings)
	}
	if !whole || len(values.rest) > 0 {
		return api.Changes{}, failureOf(a)
	}
	return page, nil
}
