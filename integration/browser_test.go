//go:build e2e

package integration

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// A browser is one tab of a real Chromium. Any exception or breach of the page's security policy fails its test.
type browser struct {
	t   *testing.T
	tab context.Context
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	must(t, err)
	// The defaults turn off background networking, and the sandbox only for root.
	allocator, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.WindowSize(1360, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)...)
	tab, closeTab := chromedp.NewContext(allocator)
	messages, heard := chromedp.Console(tab), make(chan struct{})
	go func() {
		defer close(heard)
		for message, err := range messages {
			// The browser also logs each request that the API refuses.
			if err == nil && (message.IsException() || message.Type == "error" && message.Source != "network") {
				t.Errorf("the page complains: %v", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		stop()
		<-heard
	})
	must(t, chromedp.Do(tab))
	return &browser{t, tab}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

// await waits until a JavaScript expression is truthy.
func (b *browser) await(expression string) {
	b.t.Helper()
	await(b.t, expression, func() error {
		ctx, cancel := context.WithTimeout(b.tab, patience)
		defer cancel()
		page, err := chromedp.Run(ctx, chromedp.Evaluate[string]("("+expression+`) ? "" : "the page says: " + document.body.innerText`))
		if err != nil {
			return err
		}
		return unless(page == "", "%s", page)
	})
}

// see waits for an element whose text has all of some words.
func (b *browser) see(selector string, words ...string) {
	b.t.Helper()
	conditions := []string{"true"}
	for _, word := range words {
		conditions = append(conditions, fmt.Sprintf("e.textContent.includes(%q)", word))
	}
	b.await(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => %s)", selector, strings.Join(conditions, " && ")))
}

// press works a control from the keyboard, and so fails on one that cannot take the focus.
func (b *browser) press(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.do(chromedp.KeyEvent("\r"))
}

func (b *browser) focus(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => e && (e.focus(), document.activeElement === e))(document.querySelector(%q))", selector))
}

// fill replaces a field's value, as pasting or choosing would.
func (b *browser) fill(selector, value string) {
	b.t.Helper()
	b.focus(selector)
	b.await(fmt.Sprintf(`(e => (e.value = %q, e.dispatchEvent(new Event("input")), e.value === %[1]q))(document.activeElement)`, value))
}

// load opens a page afresh, even if only its fragment differs.
func (b *browser) load(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

// visit follows a link of the page's navigation.
func (b *browser) visit(fragment string) {
	b.t.Helper()
	b.press(fmt.Sprintf("a[href=%q]", fragment))
	b.await(fmt.Sprintf("location.hash === %q", fragment))
}
