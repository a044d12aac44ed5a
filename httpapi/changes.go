package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/kvd/kvd/httpapi/api"
	"github.com/kvd/kvd/internal/service"
	"github.com/kvd/kvd/object/datatype"
)

// getChanges serves a bucket's change feed, as one long poll or as a stream.
func (c *call) getChanges() error {
	follow, err := c.parseFollow()
	if err != nil {
		return err
	}
	ctx, stop := c.whileTokenHolds()
	defer stop()
	if c.wantsEvents() {
		return c.streamChanges(ctx, follow)
	}
	contentType, encode := jsonType, encodeChanges
	if strings.HasPrefix(c.r.Header.Get("Accept"), api.RawValuesType) {
		contentType, encode = api.RawValuesType, encodeRawChanges
	}
	var body []byte
	if err := c.poll(ctx, follow, func(page api.Changes) { body = encode(page) }); err != nil {
		return err
	}
	defer c.watchDelivery(ctx, len(body))()
	c.send(http.StatusOK, contentType, body)
	_ = http.NewResponseController(c.w).Flush() // or net/http would write the last of it unwatched
	return nil
}

func (c *call) parseFollow() (service.Follow, error) {
	follow := service.Follow{Type: c.key.Type, Bucket: c.key.Bucket, Prefix: c.query.Get("prefix")}
	var sizeErr error
	follow.MaxResults, sizeErr = c.maxResults()
	// A stream that reconnects repeats its URL, so the header is the newer of the two.
	lastID, idErr := c.singleHeader(lastEventID)
	follow.Since = cmp.Or(lastID, c.query.Get("since"))
	if strings.ContainsFunc(follow.Since, unicode.IsControl) {
		return follow, badRequest("the cursor %.40q has a line break or another control character", follow.Since)
	}
	if text, given := c.param("wait"); given {
		seconds, err := strconv.ParseFloat(text, 64)
		if inRange := seconds >= 0 && seconds <= service.MaxWait.Seconds(); err != nil || !inRange {
			return follow, badRequest("the parameter wait is %.40q; it must be a number of seconds up to %v", text, service.MaxWait.Seconds())
		}
		follow.Wait = time.Duration(seconds * float64(time.Second))
	}
	return follow, cmp.Or(sizeErr, idErr, c.refuseMisplaced(notInQueries, notInFeeds))
}

// whileTokenHolds returns a context that also ends when the caller's token is revoked.
func (c *call) whileTokenHolds() (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(c.r.Context())
	secret := secretOf(c.r)
	var watcher sync.WaitGroup
	if secret != "" { // without one the caller got in only because the node demands none
		watcher.Go(func() {
			c.Admin.AwaitRevocation(ctx, secret)
			cancel()
		})
	}
	return ctx, func() {
		cancel()
		watcher.Wait()
	}
}

// poll admits one long poll, and has its answer encoded. The node's places and budgets are
// given back before any of that is sent, so a reader that stops reading keeps none of them.
func (c *call) poll(ctx context.Context, follow service.Follow, encode func(api.Changes)) error {
	request, err := c.Service.Admit(ctx, c.caller, service.Feed)
	if err != nil {
		return err
	}
	defer request.Release()
	changes, err := request.Changes(ctx, follow)
	// The token is checked again, since the end of ctx may lag behind its revocation.
	if err := cmp.Or(c.authenticate(), err, ctx.Err()); err != nil {
		return err
	}
	encode(ExportChanges(changes))
	return nil
}

// ExportChanges returns what a client sees of the feed. Each sibling's Value is the node's own, and must not be changed.
func ExportChanges(in service.Changes) api.Changes {
	out := api.Changes{Cursor: in.Cursor, CaughtUp: in.CaughtUp, AsOf: in.AsOf.UTC(), Changes: make([]api.Event, len(in.Changes))}
	for i, change := range in.Changes {
		e := api.Event{Key: api.Bytes(change.Key), Deleted: len(change.Values) == 0, Context: change.Context}
		e.Siblings, e.ETag = exportSiblings(change.Values)
		for _, s := range change.Values {
			if !datatype.IsPortable(s.Content) {
				continue
			}
			// In a bucket without data types, any bytes may pass for one.
			if value, err := datatype.ValueOf(s.Content); err == nil {
				e.Data = new(exportData(value))
				e.Data.Expires = s.Content.Expires.Time()
			}
		}
		out.Changes[i] = e
	}
	return out
}

// inlineValues puts an event's values into its JSON.
func inlineValues(e api.Event) {
	for i := range e.Siblings {
		e.Siblings[i].Content.Value = api.Bytes(e.Siblings[i].Value)
	}
}

// appendLine appends a document of the feed, and a line break. This encoder takes half as long over a value as the standard library's.
func appendLine[T api.Changes | api.Event | api.StreamError](b []byte, document T) []byte {
	text, _ := jsonv1.Marshal(document) // only a time outside the years 0 to 9999 could fail, and a vclock.Time is not
	return append(append(b, text...), '\n')
}

func encodeChanges(page api.Changes) []byte {
	for _, e := range page.Changes {
		inlineValues(e)
	}
	return appendLine(nil, page)
}

// encodeRawChanges returns the form that api.RawValuesType describes.
func encodeRawChanges(page api.Changes) []byte {
	pieces := [][]byte{nil}
	for _, e := range page.Changes {
		for i, s := range e.Siblings {
			e.Siblings[i].Size, pieces = len(s.Value), append(pieces, s.Value)
		}
	}
	pieces[0] = appendLine(nil, page)
	return slices.Concat(pieces...)
}
