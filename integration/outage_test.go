package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

func TestUpdateDuringASinksOutageIsRefusedWithTheWayOut(t *testing.T) {
	t.Parallel()
	r := startRig(t, plain(1))
	closed, err := lab.ReservePort()
	must(t, err)
	defer closed.Release()
	address := fmt.Sprint("127.0.0.1:", closed.Number)
	text := fmt.Sprintf(`
name: stuck
sources: {ticks: {type: generate, rate: 100}}
sinks: {out: {type: tcp, inputs: [ticks], address: %q}}`, address)
	r.do("submit", writeJob(t, text))
	r.awaitStatus("stuck", "to name the outage", func(s client.Status) bool { return s.Cause != "" })

	mended := writeJob(t, strings.Replace(text, "type: tcp", "type: tcp, tries: 2", 1))
	await(t, "a refusal", func() error {
		err = r.try("submit", mended, "--dry-run")
		return unless(err != nil, "the update would be accepted")
	})
	requireExit(t, err, 1, address, "thalweg pause")
}
