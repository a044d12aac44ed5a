package browser

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/kvd/kvd/internal/base/tasks"
	"github.com/kvd/kvd/test/internal/rig"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this `directory`")

// A tab is a browser of its own, with a fresh profile.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, url string) *tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatalf("these tests need Chromium: %v", err)
	}
	// chromedp adds --no-sandbox for root alone.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.StartTimeout(rig.Patience),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.IgnoreCertErrors) // each test makes its own CA
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	b := &tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func eval[T any](b *tab, expression string) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](expression))
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	run(b, chromedp.Steps(steps...))
}

// text returns what a user can see of the elements that match, with runs of space made one.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(eval[string](b, fmt.Sprintf(
		`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText ?? e.textContent).join(" ")`, selector))), " ")
}

func (b *tab) until(what string, holds func() bool) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	for backoff := (tasks.Backoff{Min: 10 * time.Millisecond, Max: 100 * time.Millisecond}); !holds(); {
		if !tasks.Sleep(ctx, backoff.Next(), nil) {
			b.t.Fatalf("waited in vain until %s; the page says: %s", what, b.text("body"))
		}
	}
}

// await waits until the user can see the text in the elements that match.
func (b *tab) await(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf("%s shows %q", selector, text), func() bool { return strings.Contains(b.text(selector), text) })
}

func (b *tab) expectUnseen(selector string) {
	b.t.Helper()
	if text := b.text(selector); text != "" {
		b.t.Fatalf("%s shows %q", selector, text)
	}
}

func (b *tab) expectNoText(selector string, unwanted ...string) {
	b.t.Helper()
	text := b.text(selector)
	for _, words := range unwanted {
		if strings.Contains(text, words) {
			b.t.Errorf("%s says %q: %s", selector, words, text)
		}
	}
}

// submit fills in the fields, given as ID and text, and presses the form's button.
func (b *tab) submit(form string, fields map[string]string) {
	b.t.Helper()
	for id, text := range fields {
		b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.getElementById(%q).value = %q`, id, text)))
	}
	b.do(chromedp.Click(chromedp.CSS(form + " button")))
}

var views = []struct {
	name, scheme  string
	width, height int64
	background    string
}{
	{"phone", "light", 320, 640, "rgb(244, 245, 247)"},
	{"dark", "dark", 1100, 600, "rgb(15, 18, 23)"},
	{"light", "light", 1100, 600, "rgb(244, 245, 247)"},
}

// checkViews checks the page as it is in each view, and saves the pictures if they are wanted.
func (b *tab) checkViews(scene string) {
	b.t.Helper()
	for _, view := range views {
		b.do(chromedp.EmulateViewport(view.width, view.height))
		scheme := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, scheme); err != nil {
			b.t.Fatal(err)
		}
		if extra := eval[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); extra > 0 {
			b.t.Errorf("%s, %s: the page scrolls sideways by %d pixels", scene, view.name, extra)
		}
		if got := eval[string](b, `getComputedStyle(document.body).backgroundColor`); got != view.background {
			b.t.Errorf("%s, %s: the background is %s, want %s", scene, view.name, got, view.background)
		}
		if faint := eval[string](b, faintTexts); faint != "" {
			b.t.Errorf("%s, %s: too little contrast in %s", scene, view.name, faint)
		}
		if *screenshots != "" {
			if err := os.WriteFile(filepath.Join(*screenshots, scene+"-"+view.name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
