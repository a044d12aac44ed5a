package browser

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/kvd/kvd/internal/cluster/wire"
	"github.com/kvd/kvd/test/internal/rig"
	"github.com/kvd/kvd/test/internal/workload"
)

func TestALookUpSaysFirstThatThereIsNoSuchKey(t *testing.T) {
	c, b := start(t, 3)
	put(t, c, cart(2), "tea", workload.Options{Query: "w=all"})
	if r, err := (workload.Client{HTTP: c.HTTP, URL: c.URL(0)}).Delete(t.Context(), cart(2), workload.Options{Query: "w=all&timeout=60000"}); err != nil || !r.OK() {
		t.Fatalf("delete: %v, %v", r, err)
	}
	b.do(chromedp.EmulateViewport(320, 480))
	for key, want := range map[string]string{"1": "There is no key 1 in bucket carts.", "2": "There is no key 2 in bucket carts: it was deleted."} {
		b.do(chromedp.Evaluate[chromedp.Void](`document.getElementById("bucket").value = "carts"; document.getElementById("key").value = "` + key + `";
			window.scrollTo(0, 0); document.getElementById("lookup").requestSubmit()`))
		b.await("#found", want)
		if got := b.text("#found"); !strings.HasPrefix(got, want) {
			t.Errorf("the answer is %q", got)
		}
		b.expectUnseen("#found .good")
		b.until("the answer is in view", func() bool {
			return eval[bool](b, `{ const box = document.querySelector("#found p").getBoundingClientRect(); box.top >= 0 && box.bottom <= innerHeight }`)
		})
	}
	b.checkViews("absent")
}

func TestALookUpMarksAJoinerAsReceiving(t *testing.T) {
	c, b := start(t, 2) // so that the third receives every key
	put(t, c, cart(1), "tea", workload.Options{Query: "w=all"})
	c.Hold(func(m rig.Message) bool { return m.From == "n2" && rig.Is[*wire.Compare](m) })
	c.Start(c.NewMachine())
	b.await("#members", "joining")
	b.submit("#lookup", map[string]string{"bucket": "carts", "key": "1"})
	b.await("#found", "n2 receiving")
	b.await("#found", "copies agree")
	b.expectNoText("#found", "absent")
}

func TestALookUpThroughADeadNodeSaysSo(t *testing.T) {
	c, b := start(t, 1)
	c.Crash(0)
	b.submit("#lookup", map[string]string{"bucket": "carts", "key": "1"})
	b.await("#found", "This node does not answer. Look the key up on the page of another member.")
}
