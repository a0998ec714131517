package job

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

// ParseDuration reads what time.ParseDuration does, after an optional number of days. It refuses a negative span.
func ParseDuration(text string) (Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	if hasDays {
		rest = cmp.Or(rest, "0")
	} else {
		days, rest = "0", text
	}
	hourPerDay, errDays := time.ParseDuration(days + "h")
	span, errRest := time.ParseDuration(rest)
	if errDays != nil || errRest != nil || strings.Trim(days, "0123456789.") != "" || span < 0 ||
		hourPerDay > (math.MaxInt64-span)/24 {
		return 0, &KeyError{Cause: fmt.Sprintf("%.80q is not a duration", text), Fix: "write it like 100ms, 30s, 1h30m or 7d"}
	}
	return Duration(24*hourPerDay + span), nil
}

func (d Duration) String() string { return time.Duration(d).String() }

func (d *Duration) decode(value any) (err error) {
	text, ok := textOf(value)
	if !ok {
		return mismatch(value, "a duration such as 30s")
	}
	*d, err = ParseDuration(text)
	return err
}
