package compile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/job"
)

func TestWindowsOverAFileNeedATimeOrByArrival(t *testing.T) {
	const text = `name: j
sources:
  in: {type: file, path: in.jsonl%s}
operators:
  counts: {inputs: [in], type: aggregate, values: {n: count()}, window: {size: 1s%s}}
sinks:
  out: {inputs: [counts], type: discard}
`
	for _, c := range []struct{ source, window, want string }{
		{"", "", "the rows have no time"},
		{"", ", by_arrival: true", ""},
		{", follow: true", "", ""},
		{", time: {field: at}", "", ""},
		{", time: {field: at}", ", by_arrival: true", "the rows have a time of their own"},
	} {
		file, err := job.Parse(fmt.Appendf(nil, text, c.source, c.window), os.LookupEnv)
		if err == nil {
			_, _, err = Check(file, connector.Anywhere)
		}
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}
