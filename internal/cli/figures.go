package cli

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/thalweg-io/thalweg/internal/client"
	"github.com/thalweg-io/thalweg/policy"
)

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func perSecond(rate float64) string { return humanize.Comma(int64(math.Round(rate))) }

func byteRate(bytes float64) string { return humanize.Bytes(uint64(min(bytes, 1e18))) + "/s" }

func briefMillis(ms float64) time.Duration {
	return policy.Brief(time.Duration(ms * float64(time.Millisecond)))
}

func millisOrDash(ms float64) string {
	if ms == 0 {
		return "-"
	}
	return briefMillis(ms).String()
}

// costOf words what a move or a savepoint took.
func costOf(e client.Event) string {
	took := (time.Duration(e.DurationMS) * time.Millisecond).String()
	text := fmt.Sprintf("%s in %s", humanize.IBytes(uint64(e.Bytes)), took)
	if e.Kind == "moved" {
		text += fmt.Sprintf(", with a pause of %.1fms", e.PauseMS)
	}
	return text
}
