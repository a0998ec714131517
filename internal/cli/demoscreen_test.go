package cli

import (
	"fmt"
	"testing"
	"time"
)

func TestTheDemoCatchesALossAndADoubleCount(t *testing.T) {
	s := new(demoScreen)
	show := func(seq, n int64) {
		s.take(fmt.Appendf(nil, `{"page":%d,"n":%d,"seq":%d,"due":1}`, seq%demoPages, n, seq), time.Now())
	}
	show(0, 1)
	show(2, 1)
	show(2, 1)
	if got := s.check(3); got != (demoCheck{newest: 2, missing: 1, repeated: 1}) {
		t.Errorf("with a click lost and a result repeated: %+v", got)
	}
	if show(demoPages, 3); s.check(0).wrong == "" {
		t.Error("a click that was counted twice passed")
	}
}
