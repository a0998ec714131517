//go:build e2e

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/client"
)

const (
	markup        = `<img id=injected src=x onerror=alert(1)>`
	chartedPoints = `Number(/(\d+) points/.exec(document.querySelector(".chart")?.ariaLabel)?.[1])`

	// One source gives the tap something to show, and the other is a file of rejects.
	watchedJob = `name: ${NAME}
deadline: 1m
sources:
  ticks: {type: generate, rate: 200, node: n1}
  broken: {type: file, path: "${INPUT}", format: json, node: n1}
operators:
  marked: {type: map, inputs: [ticks], set: {k: seq % 10, id: 9007199254740993, text: '"` + markup + `\x1b[2J"'}}
  counts: {type: aggregate, inputs: [marked], key: [k, id, text], values: {n: count()}, emit: every}
sinks:
  out: {type: discard, inputs: [counts]}
  none: {type: discard, inputs: [broken]}
`
)

func (r *rig) readToken() string {
	r.t.Helper()
	token, err := r.Run(patient(r.t), "token", "--key-file", r.KeyFile, "--role", "read")
	must(r.t, err)
	return strings.TrimSpace(string(token))
}

// It is not parallel: a browser would starve the tests that watch for false failovers.
func TestDashboardInChromium(t *testing.T) {
	r := startRig(t, append(inDomains("a", "b", "c"), edgeNode))
	r.awaitVoters(3)
	home, edge := r.Node("n1"), r.Node("n4")
	input := filepath.Join(r.Dir, "broken.jsonl")
	must(t, os.WriteFile(input, []byte(markup+"\x1b[2J\n"), 0o600))
	b := startBrowser(t)

	t.Log("signing in")
	b.load(home.API)
	b.fill("[name=token]", "wrong")
	b.press(".sign-in button")
	b.see(".sign-in [role=alert]", "token")
	b.fill("[name=token]", r.Token)
	b.press(".sign-in button")
	b.see("h1", "No jobs yet")

	t.Log("submitting")
	b.visit("#/submit")
	b.fill("textarea", watchedJob)
	b.fill(`[name="$INPUT"]`, input)
	b.fill(`[name="$NAME"]`, markup)
	b.press("button[value=submit]")
	b.see(".callout.bad", "<img id=injected")
	b.await(`!document.querySelector("#injected")`)
	b.fill(`[name="$NAME"]`, "watched")
	b.press("button[value=submit]")
	b.see("#verdict", "Holds its deadline")
	b.see("#graph .edge.critical", "/s")
	b.see("#explain li")

	t.Log("looking at tuples")
	b.see("#rejects td", markup+`\u001b[2J`)
	b.fill("#tap select", "marked")
	b.press("#tap button")
	b.see("#tap td", markup+`\u001b[2J`, "9007199254740993")
	b.press("#tap button")
	b.await(`!document.querySelector("#injected")`)

	t.Log("moving a vertex")
	b.press("[data-vertex=counts]")
	b.fill("#move [name=to]", edge.Name)
	b.press("#move button")
	b.see("#notice", "Done", "counts")
	b.see(`[data-at="counts@n4"] .tasks`)
	if on := hosts(r.status("watched"), "counts"); !slices.Contains(on, edge.Name) {
		t.Fatalf("counts runs on %v", on)
	}

	t.Log("watching its node die")
	r.kill(edge)
	b.see("#events li", "recovered")
	b.await(`document.querySelector('[data-at^="counts@"] .tasks') && !document.querySelector('[data-at="counts@n4"] .tasks')`)
	b.visit("#/nodes")
	b.see("[data-node=n4]", "failed")
	b.see("#links td", " ms")

	t.Log("scaling and draining")
	b.visit("#/jobs")
	b.visit("#/jobs/watched")
	b.press("[data-vertex=counts]")
	b.fill("#scale [name=tasks]", "3")
	b.press("#scale button")
	b.see("[data-vertex=counts]", "×3")
	b.await(chartedPoints + " >= 4")
	b.visit("#/nodes")
	b.press("[data-node=n3] button")
	b.press("dialog .primary")
	b.see("[data-node=n3]", "draining")

	t.Log("following a link with a read token")
	b.load(r.Node("n2").API + "/#/jobs/watched?token=" + r.readToken())
	b.await(`location.hash === "#/jobs/watched"`)
	// The first points that arrive are the whole history.
	b.await(`(window.first ||= ` + chartedPoints + `) >= 4`)
	b.await(`Number(/(\d+) moves and failures/.exec(document.querySelector(".chart").ariaLabel)[1]) >= 3`)
	b.press("[data-vertex=counts]")
	b.see("dialog td")
	b.await(`!document.querySelector("#move, #tap, #rejects")`)
	b.await(`performance.getEntriesByType("resource").every(e => e.name.startsWith(location.origin + "/"))`)

	t.Log("losing the agent that serves the page")
	r.kill(r.Node("n2"))
	b.see("[role=alert]", "does not answer")
}

func TestDashboardAndTopSayWhyADeadlineIsMissed(t *testing.T) {
	r := startRig(t, plain(1))
	r.do("submit", writeJob(t, `{name: late, deadline: 1ms, sources: {in: {type: generate, rate: 100}},
  operators: {slow: {type: work, inputs: [in], wait: 20ms, parallelism: 1}}, sinks: {out: {type: discard, inputs: [slow]}}}`))
	const why = "slow/0 on n1 cannot keep up"
	await(t, "top to say why", func() error {
		frame, err := r.Run(patient(t), "top")
		return unless(strings.Contains(string(frame), why), "it prints %s (%v)", frame, err)
	})
	b := startBrowser(t)
	b.load(fmt.Sprintf("%s/#token=%s", r.Nodes[0].API, r.Token))
	b.see("h1", "1 of 1 job needs attention")
	b.see("[data-job=late]", why)
	b.visit("#/jobs/late")
	b.see(".vertex.saturated", "slow")
	b.press(".title button")
	r.awaitState("late", client.Paused)
}
