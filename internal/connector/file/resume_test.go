package file

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/thalweg-io/thalweg/internal/connector"
	"github.com/thalweg-io/thalweg/internal/format"
	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/state"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// resumer reads a source's field v with one task, which it replaces before each read.
type resumer struct {
	config  Source
	ordered bool
	shards  []*state.Shard
	// rows holds "line:v", followed by "@seconds" if the source has a time.
	rows []string
}

func (r *resumer) open() (connector.Source, error) {
	for len(r.shards) < connector.SourceShards {
		r.shards = append(r.shards, state.NewShard())
	}
	needs := tuple.Needs{"v": true, tuple.Line: true, tuple.EventTime: r.config.Time != nil}
	plan := must(r.config.Bind(connector.Use{Needs: needs, Ordered: r.ordered}))
	emit := func(b *tuple.Batch) {
		cell := func(name string, row int) tuple.Value { return b.Columns[plan.Out.Schema.Index(name)].Value(row) }
		for row := range b.Len {
			text := fmt.Sprintf("%d:%s", cell(tuple.Line, row).Int(), tuple.AppendText(nil, cell("v", row)))
			if r.config.Time != nil {
				text += fmt.Sprint("@", cell(tuple.EventTime, row).Int()/1e6)
			}
			r.rows = append(r.rows, text)
		}
	}
	return plan.Open(connector.SourceEnv{
		Host: connector.Host{Files: connector.AllowAll()}, Shards: r.shards, Emit: emit,
		Reject: func(reject tuple.Reject) { r.rows = append(r.rows, fmt.Sprintf("%d:reject", reject.Line)) },
	})
}

// readAll returns the watermark that each read gave, but for the last.
func (r *resumer) readAll(limit int) (watermarks []int64, err error) {
	for range 10_000 {
		source, err := r.open()
		if err != nil {
			return nil, err
		}
		progress, err := source.Read(limit)
		source.Save()
		if err = errors.Join(err, source.Close()); err != nil || progress.Watermark == tuple.EndOfTime {
			return watermarks, err
		}
		watermarks = append(watermarks, progress.Watermark)
	}
	return nil, errors.New("the input does not end")
}

func (r *resumer) expect(t *testing.T, limit int, want ...string) (watermarks []int64) {
	t.Helper()
	watermarks, err := r.readAll(limit)
	if err != nil || !slices.Equal(r.rows, want) {
		t.Fatalf("%s: got %q, %v, want %q", r.config.Path, r.rows, err, want)
	}
	return watermarks
}

var packers = map[string]func(text string) string{
	"": func(text string) string { return text },
	".gz": func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		must(w.Write([]byte(text)))
		must(0, w.Close())
		return packed.String()
	},
	".zst": func(text string) string { return string(must(zstd.NewWriter(nil)).EncodeAll([]byte(text), nil)) },
}

func TestATableKeepsItsHeaderThroughEachResume(t *testing.T) {
	text, want := "\xEF\xBB\xBFA title\r\n\r\nn;v\r\n", []string{}
	for i := range 40 {
		text, want = text+fmt.Sprintf("%d;\"a;\n%d\"\r\n", i, i), append(want, fmt.Sprintf("%d:a;\n%d", 4+2*i, i))
	}
	for extension, pack := range packers {
		// Compressed files may be joined end to end, and at any byte of their text.
		path := filepath.Join(t.TempDir(), "in.csv"+extension)
		check(t, write(path, pack(text[:101])+pack(text[101:])))
		(&resumer{config: Source{Path: path, blockSize: 64}, ordered: extension == ""}).expect(t, 3, want...)
		(&resumer{config: Source{Path: path}}).expect(t, 3, want...)
	}
}

func TestDamagedCompressionFailsTheJob(t *testing.T) {
	text := strings.Repeat("{\"v\":1}\n{\"v\":22}\n", 500)
	for _, extension := range []string{".gz", ".zst"} {
		whole := packers[extension](text)
		flipped := []byte(whole)
		flipped[len(flipped)-2] ^= 1
		for name, content := range map[string]string{
			"cut short": whole[:len(whole)/2], "no trailer": whole[:len(whole)-3], "only a head": whole[:2],
			"a changed bit": string(flipped), "not compressed": text,
		} {
			path := filepath.Join(t.TempDir(), "in.jsonl"+extension)
			check(t, write(path, content))
			_, err := (&resumer{config: Source{Path: path}}).readAll(tuple.BatchRows)
			if !errors.As(err, new(connector.Failure)) || !strings.Contains(err.Error(), path) {
				t.Errorf("%s, %s: %v", extension, name, err)
			}
		}
		path := filepath.Join(t.TempDir(), "empty.jsonl"+extension)
		check(t, write(path, packers[extension]("")))
		(&resumer{config: Source{Path: path}}).expect(t, 1)
	}
}

func timed(path, kind, field string) Source {
	delay := job.Duration(2 * time.Second)
	keys := &format.Time{Field: field, Format: "unix", MaxDelay: &delay}
	return Source{Path: path, Format: kind, Time: keys}
}

func writeTables(t *testing.T) (glob string) {
	t.Helper()
	dir := t.TempDir()
	check(t, write(dir+"/c.csv", "t,v\n15,e\n40,f\n"), write(dir+"/a.csv", "t,v\n10,a\n30,b\n20,c\n"),
		write(dir+"/b.csv.gz", packers[".gz"]("v,t\nd,12\n")))
	return dir + "/*.csv*"
}

func TestOrderedInputKeepsItsOrderAndItsWatermark(t *testing.T) {
	r := &resumer{config: timed(writeTables(t), "csv", "t"), ordered: true}
	watermarks := slices.Compact(r.expect(t, 1, "2:a@10", "3:b@30", "4:c@20", "2:d@12", "2:e@15", "3:f@40"))
	if want := []int64{8e6, 28e6, 38e6}; !slices.Equal(watermarks, want) {
		t.Errorf("the watermarks are %d, want %d", watermarks, want)
	}
	if plan := must(r.config.Bind(connector.Use{Ordered: true})); !plan.Serial {
		t.Error("ordered input is not serial")
	}
}

func TestAnUnreadFileHoldsTheWatermarkBack(t *testing.T) {
	r := &resumer{config: timed(writeTables(t), "csv", "t")}
	watermarks := slices.DeleteFunc(must(r.readAll(1)), func(w int64) bool { return w == tuple.StartOfTime })
	if want := []int64{13e6, 38e6}; len(r.rows) != 6 || !slices.Equal(watermarks, want) {
		t.Errorf("%q had the watermarks %d, want %d", r.rows, watermarks, want)
	}
}

func TestAFollowerKeepsItsHeaderAndItsWatermark(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.csv")
	r := &resumer{config: timed(path, "csv", "t")}
	r.config.Follow = true
	for i, text := range []string{"t,v\n30,a\n", "t,v\n30,a\n10,b\n"} {
		check(t, write(path, text))
		source := must(r.open())
		var progress connector.Progress
		for deadline := time.Now().Add(10 * time.Second); len(r.rows) <= i && time.Now().Before(deadline); {
			time.Sleep(time.Until(progress.Next))
			progress = must(source.Read(10))
		}
		if progress = must(source.Read(10)); progress.Watermark != 28e6 {
			t.Errorf("after %q the watermark is %d", r.rows, progress.Watermark)
		}
		source.Save()
		check(t, source.Close())
	}
	if want := []string{"2:a@30", "3:b@10"}; !slices.Equal(r.rows, want) {
		t.Errorf("got %q, want %q", r.rows, want)
	}
}

func TestTheTimeMayBeADottedPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "in.jsonl")
	check(t, write(path, `{"v":"a","meta":{"sent":{"at":10}}}
{"meta":{"x":[{"at":1}], "sent" : {"at":"20"}},"v":"b"}
{"v":"c","meta.sent.at":30,"meta":{"sent":{"at":1}}}
{"v":"d","meta":{"sent":5}}
{"v":"e","meta":[]}
{"v":"f"}
`))
	r := &resumer{config: timed(path, "json", "meta.sent.at")}
	r.expect(t, 1, "1:a@10", "2:b@20", "3:c@30", "4:reject", "5:reject", "6:reject")
}

func TestASinkWritesItsHeaderOnce(t *testing.T) {
	for _, delivery := range []string{"exactly-once", "at-least-once"} {
		config := &Sink{Path: filepath.Join(t.TempDir(), "out"), Format: "csv"}
		config.Delivery = delivery
		in := tuple.Stream{Open: true, Schema: tuple.Schema{{Name: tuple.Record, Kind: tuple.JSON}}}
		env := connector.SinkEnv{Context: t.Context(), Host: connector.Host{Files: connector.AllowAll()}, Shard: state.NewShard()}
		var offset int64
		for _, record := range []string{`{"a":1,"b":2}`, `{"b":4,"a":3}`, `{"b":6}`} {
			sink, b := must(must(config.Bind(in, connector.Use{})).Open(env)), tuple.NewBatch(1)
			b.Columns[0].AppendBytes(tuple.JSON, []byte(record))
			b.Len = 1
			text := sink.Encode(nil, b)
			if config.appends() {
				check(t, sink.Write(text))
			} else {
				check(t, sink.(connector.Publisher).Publish(offset, text))
			}
			offset += int64(len(text))
			check(t, sink.Close())
		}
		if got := string(must(os.ReadFile(config.Path))); got != "a,b\n1,2\n3,4\n,6\n" {
			t.Errorf("%s: the file holds %q", delivery, got)
		}
	}
}

func TestTheInputIsTheFilesThatWereThereAtTheStart(t *testing.T) {
	dir := t.TempDir()
	check(t, write(dir+"/a.jsonl", `{"v":1}`), write(dir+"/b.jsonl", `{"v":2}`))
	r := &resumer{config: Source{Path: dir + "/*.jsonl"}}
	check(t, must(r.open()).Close(), os.Rename(dir+"/b.jsonl", dir+"/away"), write(dir+"/c.jsonl", `{"v":3}`))
	if _, err := r.readAll(10); err == nil || !strings.Contains(err.Error(), "b.jsonl has gone") {
		t.Fatalf("got %v, want a word of the file that was never begun", err)
	}
	check(t, os.Rename(dir+"/away", dir+"/b.jsonl"))
	r.expect(t, 10, "1:1", "1:2")
}
