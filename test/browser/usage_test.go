package browser

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kvd/kvd/test/internal/workload"
)

func TestThePageShowsTheBucketsAndTheBusiestKeys(t *testing.T) {
	c, b := start(t, 3)
	b.await("#buckets-note", "No bucket holds anything yet.")
	b.await("#busiest-note", "No key has been read or written.")

	all := workload.Options{Query: "w=all"}
	for i := range 3 {
		put(t, c, workload.Key{Bucket: "photos", Name: fmt.Sprint(i)}, strings.Repeat("x", 100<<10), all)
	}
	put(t, c, workload.Key{Bucket: "raw\xff", Name: "\xfe"}, strings.Repeat("x", 10<<10), all)
	hot := workload.Key{Bucket: script, Name: script + strings.Repeat("long", 100)}
	put(t, c, hot, "tea", all)
	for range 40 { // through another node than the page's
		if r, err := (workload.Client{HTTP: c.HTTP, URL: c.URL(1)}).Get(t.Context(), hot, workload.Options{}); err != nil || !r.OK() {
			t.Fatalf("get: %v, %v", r, err)
		}
	}
	b.do(chromedp.Reload()) // rather than wait for the next count
	b.await("#buckets-scope", "5 keys")
	b.await("#buckets", `photos 3 300 KiB raw\xff 1 10 KiB `+script+" 1")
	b.await("#busiest tr:first-child", hot.Bucket+" / "+hot.Name+" 40 1")
	b.await("#busiest", `raw\xff / \xfe 0 1`)
	b.expectNoMarkup()
	b.checkViews("usage")

	b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("#busiest a").click()`))
	b.await("#found", "Key "+hot.Name+" of bucket "+hot.Bucket)

	c.Crash(1)
	b.await("#busiest-note", "This leaves out the requests through n1")
}
