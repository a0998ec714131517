package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// convert returns the output, followed by a line for each reject and any error.
func convert(t *testing.T, in Input, out Output, text string, needs ...string) string {
	t.Helper()
	if needs == nil {
		needs = []string{tuple.Record}
	}
	layout, err := in.Layout("", tuple.Needs{}.With(needs...), true)
	if err != nil {
		t.Fatal(err)
	}
	var output, faults []byte
	reject := func(r tuple.Reject) { faults = fmt.Appendf(faults, "line %d: %s\n", r.Line, r.Cause) }
	encoder, r := out.NewEncoder(layout.Out.Schema, reject), layout.NewReader()
	r.Clock = new(layout.NewClock())
	r.Start("in", strings.NewReader(text))
	for err == nil {
		err = r.Read(2, func(b *tuple.Batch) { output = encoder.Encode(output, b) }, reject)
	}
	if !errors.Is(err, io.EOF) {
		faults = append(faults, err.Error()...)
	}
	return string(output) + string(faults)
}

func TestSavedTablesReadLikeTheCleanOne(t *testing.T) {
	in := Input{Format: "csv", Fields: job.Mapping[string]{{Key: "fare", Value: "float"}}}
	for _, text := range []string{
		"zone_id,fare\n007,1.5\n,2\n", "\ufeffzone_id,fare\r\n007,1.5\r\n,2", "zone_id;fare\n007;1,5\n;2\n",
		"Fares, March\n\nZone ID,FARE\n007,1.5\n,\n\n,2\n", "sep=|\nzone_id|fare\n007|1.5\n|2\n",
		"zone_id, fare,\n007 , 1.5,\n, 2,\n", "\"zone_id\",\"fare\"\n\"007\",\"1.5\"\n\"\",\"2\"\n",
	} {
		want := `{"fare":1.5,"zone_id":"007"}` + "\n" + `{"fare":2,"zone_id":null}` + "\n"
		if got := convert(t, in, Output{}, text, "fare", "zone_id"); got != want {
			t.Errorf("%q gave %s", text, got)
		}
	}
}

func TestConversions(t *testing.T) {
	for _, c := range []struct{ from, to, text, want string }{
		{"csv", "json", "a,b\n\"x\r\n\"\"y\"\"\",\"\"\n", `{"a":"x\r\n\"y\"","b":""}` + "\n"},
		{"csv", "json", "a,b\n\"1\n\",2\n\"open,3\n4,5\n", `{"a":"1\n","b":"2"}` + "\n" + `{"a":"4","b":"5"}` + "\nline 4: a quoted"},
		{"json", "json", "{\"a\":1}\n{\"b\":1.2.3}\n{}\n", "{\"a\":1}\n{}\nline 2: the JSON is broken"},
		{"json", "csv", `{"a":"=1+1","b":"-5","c":[1,2]}` + "\n" + `{"d":1}`, "a,b,c\n'=1+1,-5,\"[1,2]\"\nline 0: the header"},
		{"lines", "lines", "a\n" + strings.Repeat("x", MaxRecord) + "\nb", "a\nb\nline 2: the line is longer"},
		{"lines", "lines", strings.Repeat("x", 8<<20) + "\nb\n", strings.Repeat("x", 8<<20) + "\nb\n"},
	} {
		if got := convert(t, Input{Format: c.from}, Output{Format: c.to}, c.text); !strings.HasPrefix(got, c.want) {
			t.Errorf("%.80q gave %.200q", c.text, got)
		}
	}
	if got := convert(t, Input{Format: "csv"}, Output{}, "fare,tip\n1,2\n", "fair"); !strings.Contains(got, `nearest is "fare"`) {
		t.Errorf("a misspelled column gave %s", got)
	}
	row := `{"id":18446744073709551615,"n":-9007199254740993,"f":1.5,"l":[{"a":null},true,"é\n"]}` + "\n"
	packed := convert(t, Input{Format: "json"}, Output{Format: "msgpack"}, row)
	if got := convert(t, Input{Format: "msgpack"}, Output{}, packed); got != row {
		t.Errorf("msgpack gave back %s", got)
	}
}

const benchLine = `{"ts":1700000000123,"user":"user-123456","page":"/a/b/17","amount":12.5,"n":381,"ok":true}`

func jsonDecoder(names ...string) *Decoder {
	layout, _ := Input{Format: "json"}.Layout("", tuple.Needs{}.With(names...), true)
	return layout.NewDecoder()
}

func TestScannerAgreesWithEncodingJSON(t *testing.T) {
	random, d := rand.New(rand.NewPCG(1, 2)), jsonDecoder("a")
	seeds := []string{benchLine, `{ "a" : "x\u00e9\ud83d\ude00\n y" , "b":[1,-0.5e+3,{"c":null},[],false]}`, `{"\u0061":"b"}`}
	const alphabet = "{}[]\":,\\ \t0123456789.eE-+uadtn\x01!"
	for range 100000 {
		line := []byte(seeds[random.IntN(len(seeds))])
		for range random.IntN(3) {
			if i := random.IntN(len(line)); random.IntN(2) == 0 {
				line[i] = alphabet[random.IntN(len(alphabet))]
			} else {
				line = append(line[:i], line[i+1:]...)
			}
		}
		d.Batch.Reset()
		var want map[string]json.RawMessage
		if got, valid := d.Decode(line), json.Unmarshal(line, &want); (got == nil) != (valid == nil) {
			t.Fatalf("%s: got %v, want %v", line, got, valid)
		}
		var text string
		if json.Unmarshal(want["a"], &text) == nil && !bytes.Equal(d.Batch.Columns[0].Bytes(0), []byte(text)) {
			t.Fatalf("%s: a is %q", line, d.Batch.Columns[0].Bytes(0))
		}
	}
	line := []byte(benchLine)
	d = jsonDecoder("ts", "user", "amount")
	if n := testing.AllocsPerRun(100, func() { d.Batch.Reset(); _ = d.Decode(line) }); n != 0 {
		t.Errorf("%v allocations a line", n)
	}
}

func BenchmarkJSON(b *testing.B) {
	d, line := jsonDecoder("ts", "user", "n"), []byte(benchLine)
	for b.Loop() {
		if _ = d.Decode(line); d.Batch.Len == tuple.BatchRows {
			d.Batch.Reset()
		}
	}
}

func TestTimeSpellings(t *testing.T) {
	timing, _ := NewTiming(&Time{Zone: "Europe/Berlin"})
	r := timing.NewReader()
	for _, text := range []string{"2019-03-23T20:21:00Z", "2019-03-23 21:21", "2019-03-23T15:21:00.000-05:00",
		"23.03.2019 21:21:00", "Mar 23, 2019 9:21 PM", "23/Mar/2019:20:21:00 +0000"} {
		if got, err := r.Read(tuple.OfString(text)); got != 1553372460e6 {
			t.Errorf("%s is %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"01/02/2024", "2019-02-30", "1553372460", ""} {
		if _, err := r.Read(tuple.OfString(text)); err == nil || !strings.Contains(err.Error(), "time.format") {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestPatternRefusesADayThatTheMonthLacks(t *testing.T) {
	timing, _ := NewTiming(&Time{Format: "%d/%m/%Y %H:%M"})
	r := timing.NewReader()
	for text, valid := range map[string]bool{"31/02/2019 10:00": false, "1/3/2031 00:30": true, "29/02/2020 10:31": true} {
		if _, err := r.Read(tuple.OfString(text)); (err == nil) != valid {
			t.Errorf("%s gave %v", text, err)
		}
	}
}

func TestLiveClock(t *testing.T) {
	timing, _ := NewTiming(&Time{Idle: new(job.Duration(time.Second))})
	const day = 24 * 3600e6
	for _, base := range []uint64{uint64(time.Now().UnixMicro()), 1553372460e6} {
		c := timing.NewClock(true, false)
		if c.Observe([]uint64{base, base + day}); c.Watermark() != int64(base-5e6) {
			t.Errorf("a row dated tomorrow moved the watermark by %d", c.Watermark()-int64(base))
		}
	}
	busy, silent, now := timing.NewClock(true, false), timing.NewClock(true, false), time.Now()
	busy.Observe([]uint64{10e6})
	silent.Silent(now.Add(-time.Hour))
	silent.Silent(now)
	if got, _ := Least([]*Clock{&busy, &silent}); got != tuple.StartOfTime {
		t.Error("an hour of being held up counted as silence")
	}
	for i := range 11 {
		silent.Silent(now.Add(time.Duration(i) * time.Second / 10))
	}
	if got, idle := Least([]*Clock{&busy, &silent}); got != 5e6 || idle {
		t.Errorf("beside a silent split the watermark is %d", got)
	}
}
