package operator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

func TestParseAddsFieldsAndRejectsTheRest(t *testing.T) {
	const access = `198.18.0.1 - - [17/May/2015:10:05:03 +0000] "GET /a HTTP/1.1" 200 - "-" "curl"`
	for _, c := range []struct {
		config         Parse
		good, bad, end string
	}{
		{Parse{Format: "json"}, `{"a":1,"line":2}`, `{"a":`, `{"line":2,"a":1}`},
		{Parse{Format: "logfmt"}, `a=1 b="x y"`, `b="x`, `"a":"1","b":"x y"}`},
		{Parse{Pattern: `id (?P<id>\d+)`}, "id 007", "id", `{"line":"id 007","id":"007"}`},
		{Parse{Format: "combined", Time: &format.Time{Field: "time"}}, access, access[:len(access)-1],
			`"path":"/a","protocol":"HTTP/1.1","status":200,"bytes":null,"referer":null,"agent":"curl"}`},
	} {
		in := tuple.Stream{Schema: tuple.Schema{{Name: "line", Written: true}, {Name: tuple.Line}}, Fields: []string{"line"}}
		plan, err := c.config.Bind(in, tuple.Needs{tuple.Record: true, tuple.EventTime: true})
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		running, _ := plan.Open(Env{
			Emit:   func(b *tuple.Batch) { got = format.Output{}.NewEncoder(plan.Out.Schema, nil).Encode(got, b) },
			Reject: func(r tuple.Reject) { got = fmt.Appendf(got, "%d %s\n", r.Line, r.Raw) },
		})
		b := tuple.NewBatch(2)
		for i, text := range []string{c.bad, c.good} {
			b.Columns[0].Append(tuple.OfString(text))
			b.Columns[1].Append(tuple.OfInt(int64(i + 1)))
			b.Len++
		}
		if running.Process(b); !strings.HasPrefix(string(got), "1 "+c.bad+"\n") || !strings.HasSuffix(string(got), c.end+"\n") {
			t.Errorf("%s gave %s", c.good, got)
		}
		if timed, ok := running.(*timedParser); c.config.Time != nil && (!ok || timed.Watermark(0) != 1431857098e6) {
			t.Error("the watermark is not 5 s behind the row")
		}
	}
}
