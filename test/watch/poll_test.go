package watch

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kvd/kvd/client"
	"github.com/kvd/kvd/httpapi/api"
)

func TestAPollWaitsForAChangeAndNoLonger(t *testing.T) {
	simulate(t, 3, func(c *cluster) {
		c.put("old", "v")
		_, cursor := c.catchUp(feed+"?", "")
		time.Sleep(time.Second)
		_, cursor = c.catchUp(feed+"?", cursor)

		for wait, want := range map[string]time.Duration{"": 0, "&wait=1.5": 1500 * time.Millisecond, "&wait=300": 5 * time.Minute} {
			began := time.Now()
			page := c.poll(feed + "?since=" + cursor + wait)
			if took := time.Since(began); took < want || took > want+100*time.Millisecond || len(page.Changes) > 0 || !page.CaughtUp || page.AsOf.Before(began.Add(-time.Second)) {
				c.t.Errorf("an idle poll with %q took %v, and gave %+v", wait, took, page)
			}
		}

		began, deleted := time.Now(), make(chan error)
		time.AfterFunc(7*time.Second, func() { deleted <- c.store.Delete(c.t.Context(), b.Key("old")) })
		page := c.poll(feed + "?wait=60&since=" + cursor)
		took := time.Since(began)
		c.check(<-deleted)
		if took > 7100*time.Millisecond || len(page.Changes) != 1 || page.Changes[0].Key != "old" || !page.Changes[0].Deleted || page.Changes[0].Siblings != nil {
			c.t.Errorf("a delete after 7 s gave %+v after %v", page, took)
		}
	})
}

func TestAPollHeedsItsPrefixSizeAndStart(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		for _, key := range []string{"a+/1", "a+/2", "a+/3", "z"} {
			c.put(key, "v")
		}
		wantKeys := func(path, since string, want ...string) string {
			c.t.Helper()
			events, cursor := c.catchUp(path, since)
			if got := slices.Sorted(maps.Keys(events)); !slices.Equal(got, want) {
				c.t.Errorf("%s since %q gives %q, want %q", path, since, got, want)
			}
			return cursor
		}
		wantKeys(feed+"?prefix=a%2B/&max_results=1", "", "a+/1", "a+/2", "a+/3")
		if page := c.poll(feed + "?max_results=2"); len(page.Changes) != 2 || page.CaughtUp || !page.AsOf.IsZero() {
			c.t.Errorf("a first page of two is %+v", page)
		}
		cursor := wantKeys("/types/default"+feed+"?", "now")
		c.put("new", "v")
		wantKeys(feed+"?", cursor, "new")
	})
}

// fillTypes gives the type "multi" a key with siblings, and "sets" one with a set. Both have a bucket "b" with a feed.
func (c *cluster) fillTypes() (siblings, set client.Key) {
	ctx := c.t.Context()
	siblings, set = client.Bucket{Type: "multi", Name: "b"}.Key("\xff\nk"), client.Bucket{Type: "sets", Name: "b"}.Key("k")
	c.setProps(client.Bucket{Type: "multi"}, client.Props{"allow_mult": true})
	c.setProps(client.Bucket{Type: "sets"}, client.Props{"datatype": "set", "ttl": 3600})
	c.setProps(siblings.Bucket, client.Props{"changes": true})
	c.setProps(set.Bucket, client.Props{"changes": true})
	for _, v := range []client.Value{
		{Data: []byte("two\n\nlines"), ContentType: "text/plain; charset=utf-8", Meta: map[string]string{"a": "1"}, TTL: time.Hour},
		{Data: []byte{0xff, 0}, Indexes: map[string][]string{"n_int": {"1", "2"}}, Links: []client.Link{{Bucket: "b", Key: "k", Tag: "t"}}},
		{Exact: &client.Exact{Meta: []client.Pair{{Name: "UserId", Value: "7"}}}},
	} {
		c.check(c.store.Add(ctx, siblings, v))
	}
	c.check(c.store.Apply(ctx, set, client.SetChange{Add: []string{"x", "y"}}))
	return siblings, set
}

func TestAnEventIsWhatABatchReads(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		siblings, set := c.fillTypes()
		read := func(verb api.Verb, key client.Key) api.Result {
			body, _ := json.Marshal(api.Batch{Ops: []api.Op{{Verb: verb, Type: api.Bytes(key.Bucket.Type), Bucket: "b", Key: api.Bytes(key.Name)}}})
			resp, err := c.HTTP.Post(c.URL(0)+"/batch", "application/json", strings.NewReader(string(body)))
			c.check(err)
			defer func() { _ = resp.Body.Close() }()
			var answer api.BatchResults
			c.check(json.NewDecoder(resp.Body).Decode(&answer))
			return answer.Results[0]
		}
		for key, count := range map[client.Key]int{siblings: 3, set: 1} {
			got := read(api.Get, key)
			want := api.Event{Key: api.Bytes(key.Name), Context: got.Context, ETag: got.ETag, Siblings: got.Siblings}
			if key == set {
				want.Data = read(api.Fetch, key).Data
			}
			if len(want.Siblings) != count || want.Siblings[0].Content.Expires.IsZero() {
				c.t.Fatalf("a batch reads %+v", want)
			}
			path := "/types/" + key.Bucket.Type + feed + "?"
			events, _ := c.catchUp(path, "")
			blocks := c.stream(0, path).until(`"key"`)
			var streamed api.Event
			c.check(json.Unmarshal([]byte(blocks[len(blocks)-1]["data"]), &streamed))
			if !reflect.DeepEqual(events[key.Name], want) || !reflect.DeepEqual(streamed, want) {
				c.t.Errorf("a poll gives %+v\nand a stream %+v\nwant %+v", events[key.Name], streamed, want)
			}
		}
	})
}

func TestWhatTheFeedRefuses(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		c.setProps(client.Bucket{Name: "other"}, client.Props{"changes": true})
		_, foreign := c.catchUp("/buckets/other/changes?", "")
		_, old := c.catchUp(feed+"?", "")
		c.restartFeed()
		_, good := c.catchUp(feed+"?", "")
		for _, accept := range []string{"Accept: */*", asEvents} {
			for query, phrase := range map[string]string{
				"wait=-1": "wait", "wait=301": "up to 300", "wait=NaN": "wait", "wait=1s": "wait", "wait=": "wait", "max_results=0": "max_results",
				"since=nonsense": "cursor", "since=" + foreign: "cursor", "since=" + good[:len(good)-3]: "cursor", fmt.Sprint("since=", good, "%0A%0A"): "line break",
			} {
				c.want(http.StatusBadRequest, phrase, "GET "+feed+"?"+query, accept)
			}
			c.want(http.StatusBadRequest, "changes", "GET /buckets/unfed/changes", accept)
			c.want(http.StatusNotFound, "type", "GET /types/absent"+feed, accept)
			c.want(http.StatusGone, "cursor", "GET "+feed+"?since="+old, accept)
			c.want(http.StatusGone, "cursor", "GET "+feed, accept, "Last-Event-ID: "+old)
			c.want(http.StatusOK, "", "HEAD "+feed, accept)
		}
	})
}
