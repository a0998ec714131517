package format

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // The binary must know zones on hosts that have none installed.

	"github.com/itchyny/timefmt-go"

	"github.com/thalweg-io/thalweg/internal/job"
	"github.com/thalweg-io/thalweg/internal/tuple"
)

// Timing is a checked `time` key, or its absence.
type Timing struct {
	keys *Time
	zone *time.Location
	// unit is the microseconds in one unit of a Unix time; it is 0 if times are text.
	unit      int64
	pattern   string
	spellings []string
	doubted   sync.Once
}

var unixUnits = map[string]int64{"unix": 1e6, "unix_ms": 1e3, "unix_us": 1}

// NewTiming checks the keys, which may be nil.
func NewTiming(keys *Time) (*Timing, error) {
	if keys == nil {
		return &Timing{zone: time.UTC, spellings: spellingsOf("")}, nil
	}
	zone, err := time.LoadLocation(keys.Zone)
	if err != nil || keys.Zone == "Local" {
		return nil, &job.KeyError{Key: "time.zone", Cause: fmt.Sprintf("there is no zone %q", keys.Zone),
			Fix: "write a name such as Europe/Berlin"}
	}
	t := &Timing{keys: keys, zone: zone, unit: unixUnits[keys.Format], spellings: spellingsOf(keys.Format)}
	if t.unit == 0 && datesInOrder[keys.Format] == nil {
		t.pattern = keys.Format
		example := time.Date(2019, 3, 23, 20, 21, 9, 0, time.UTC)
		back, err := timefmt.Parse(timefmt.Format(example, t.pattern), t.pattern)
		if err != nil || !strings.Contains(t.pattern, "%") || back.Year() != example.Year() {
			return nil, &job.KeyError{Key: "time.format", Cause: fmt.Sprintf("%q cannot read a date with its year", t.pattern),
				Fix: `write unix, unix_ms, unix_us, month_first, day_first or a strftime pattern such as "%d/%m/%Y %H:%M:%S"`}
		}
	}
	switch {
	case keys.Clock != "" && t.unit != 0:
		return nil, &job.KeyError{Key: "time.clock", Cause: "a Unix time has the time of day already", Fix: "remove the key"}
	case keys.MaxDelay != nil && *keys.MaxDelay < 0:
		return nil, &job.KeyError{Key: "time.max_delay", Cause: "it must not be negative"}
	case keys.Idle != nil && *keys.Idle <= 0:
		return nil, &job.KeyError{Key: "time.idle", Cause: "it must be more than 0"}
	}
	return t, nil
}

// TimeReader reads times for one task. It remembers the last text that was slow to read, as logs repeat theirs.
type TimeReader struct {
	*Timing
	last   []byte
	moment int64
	// spelling is the one that fitted last, which is tried first.
	spelling int
	// unitsToLatest is 0 until a Unix time has been read, so that ofUnix leaves the first to Read.
	unitsToLatest uint64
}

// NewReader returns a reader for one task.
func (t *Timing) NewReader() TimeReader { return TimeReader{Timing: t} }

// Unix times lie within the years 1 to 9999, which RFC 3339 can write.
const earliest, latest = -62135596800e6, 253402300800e6

// ofUnix is the moment of a whole number, if times are Unix times and it is one from 1970 on that is in range.
func (r *TimeReader) ofUnix(n int64) (moment int64, ok bool) {
	return n * r.unit, uint64(n) < r.unitsToLatest
}

// Read gives a value's moment in Unix microseconds.
func (r *TimeReader) Read(v tuple.Value) (int64, error) {
	switch {
	case v.Kind == tuple.Time:
		return v.Int(), nil
	case v.Kind == tuple.Null:
		return 0, errors.New("the time is missing")
	case r.unit != 0:
		return r.readUnix(v)
	}
	var digits [24]byte
	text := bytes.TrimSpace(v.Bytes)
	if !v.Kind.HasBytes() {
		text = tuple.AppendText(digits[:0], v)
	}
	if r.pattern == "" {
		if moment, ok := parseISO(text, r.zone); ok {
			return moment, nil
		}
		return r.readSpelled(text)
	}
	if len(text) == 0 || !bytes.Equal(text, r.last) {
		moment, err := timefmt.ParseInLocation(string(text), r.pattern, r.zone)
		if err != nil || r.rolledOver(text, moment) {
			return 0, fmt.Errorf("%s does not fit time.format %q", shown(v), r.pattern)
		}
		r.last, r.moment = append(r.last[:0], text...), moment.UnixMicro()
	}
	return r.moment, nil
}

// rolledOver reports whether the library took a day that its month lacks, such as 31 February, for one of the next
// month. It did if writing 28 in that day's place changes the month.
func (r *TimeReader) rolledOver(text []byte, moment time.Time) bool {
	for i := 0; i < len(text) && moment.Day() <= 3 && !strings.Contains(r.pattern, "%s"); i++ {
		if day := twoDigits(text, i); day >= 29 && day <= 31 {
			other, err := timefmt.ParseInLocation(string(text[:i])+"28"+string(text[i+2:]), r.pattern, r.zone)
			if err == nil && other.Day() == 28 && other.Month() != moment.Month() {
				return true
			}
		}
	}
	return false
}

func (r *TimeReader) readUnix(v tuple.Value) (int64, error) {
	number := v
	if v.Kind == tuple.String {
		number, _ = tuple.ParseNumber(v.Bytes)
	}
	f, ok := tuple.AsFloat(number)
	micros := f * float64(r.unit)
	switch {
	case !ok:
		return 0, fmt.Errorf("%s is not a number, as time.format %s needs", shown(v), r.keys.Format)
	case !(micros >= earliest && micros < latest):
		return 0, fmt.Errorf("%s is out of range for time.format %s%s", shown(v), r.keys.Format, r.unitAdvice(f))
	case r.unitsToLatest == 0:
		r.unitsToLatest = uint64(latest / r.unit)
		r.doubtUnit(v, f)
	}
	if number.Kind == tuple.Int {
		return number.Int() * r.unit, nil
	}
	return int64(math.Round(micros)), nil
}

// Times from September 2001 to 2100, in seconds, are likely enough to tell their unit.
const likelyFrom, likelyTo = 1e9, 4102444800

// unitAdvice is the end of a message, if a number is a likely time in another unit than the declared one.
func (t *Timing) unitAdvice(n float64) string {
	likely := func(micros float64) bool { return n*micros >= likelyFrom*1e6 && n*micros < likelyTo*1e6 }
	for name, unit := range unixUnits {
		if unit != t.unit && likely(float64(unit)) {
			return fmt.Sprintf("; for a time in %d, set time.format to %s", time.UnixMicro(int64(n)*unit).UTC().Year(), name)
		}
	}
	if likely(1e-3) {
		return "; it seems to be in nanoseconds, which must be cut to microseconds for unix_us"
	}
	return ""
}

// doubtUnit only warns, since a count from 0, such as a device's uptime, honestly passes through the same numbers.
func (t *Timing) doubtUnit(v tuple.Value, n float64) {
	if advice := t.unitAdvice(n); advice != "" {
		t.doubted.Do(func() {
			slog.Warn(fmt.Sprintf("%s: %s is in 1970 with time.format %s%s", t.keys.Field, shown(v), t.keys.Format, advice))
		})
	}
}

// datesInOrder are the dates of only numbers, by the format that says in which order those come.
var datesInOrder = map[string][]string{
	"":            {"2.1.2006"},
	"day_first":   {"2/1/2006", "2-1-2006", "2.1.2006", "2/1/06", "2-1-06", "2.1.06", "2-Jan-06", "2 Jan 06"},
	"month_first": {"1/2/2006", "1-2-2006", "1.2.2006", "1/2/06", "1-2-06", "1.2.06", "2-Jan-06", "2 Jan 06"},
}

// spellingsOf lists the ways to write a time, other than ISO 8601, that have only one reading under a format.
func spellingsOf(format string) []string {
	layouts := []string{"02/Jan/2006:15:04:05 -0700", "Mon 02 Jan 2006 15:04:05 -0700", time.ANSIC, "20060102T150405Z0700", "20060102T150405"}
	for _, date := range slices.Concat(datesInOrder[format], []string{"2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006",
		"2 January 2006", "Jan 2 2006", "January 2 2006", "Mon 2 Jan 2006", "Monday January 2 2006", "Monday 2 January 2006"}) {
		for _, clock := range []string{" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", " 3:04:05PM", " 3:04PM", " 3 PM", ""} {
			layouts = append(layouts, date+clock)
		}
	}
	return layouts
}

// plainly drops the commas that some put between the parts of a time, and respells the space before AM.
var plainly = strings.NewReplacer(", ", " ", "\u202f", " ", "\u00a0", " ")

func (r *TimeReader) readSpelled(text []byte) (int64, error) {
	if len(text) > 0 && bytes.Equal(text, r.last) {
		return r.moment, nil
	}
	if moment, ok := parseLogTime(text); ok {
		return moment, nil
	}
	spelled, zone := strings.ToUpper(plainly.Replace(string(text))), r.zone
	if bare, found := strings.CutSuffix(spelled, " GMT"); found {
		spelled, zone = bare, time.UTC
	}
	for i := range r.spellings {
		spelling := (r.spelling + i) % len(r.spellings)
		if moment, err := time.ParseInLocation(r.spellings[spelling], spelled, zone); err == nil {
			r.last, r.moment, r.spelling = append(r.last[:0], text...), moment.UnixMicro(), spelling
			return r.moment, nil
		}
	}
	if _, isNumber := tuple.ParseNumber([]byte(spelled)); isNumber {
		return 0, fmt.Errorf("%.60q is a number; set time.format to unix, unix_ms, unix_us or \"%%Y%%m%%d\", "+
			"unless it is a spreadsheet's count of days, which must be saved as a date", spelled)
	}
	if r.keys != nil && r.keys.Format != "" {
		return 0, fmt.Errorf("%.60q does not fit time.format %s", text, r.keys.Format)
	}
	return 0, fmt.Errorf("%.60q is not an ISO 8601 time; set time.format to month_first, day_first or a strftime pattern", text)
}

// parseLogTime reads a web server's 17/May/2015:10:05:03 +0000 by respelling it, at a fraction of time.Parse's cost.
func parseLogTime(s []byte) (int64, bool) {
	if len(s) != 26 || s[2] != '/' || s[6] != '/' || s[11] != ':' || s[17] != ':' || s[18] > '5' || s[20] != ' ' {
		return 0, false
	}
	month := bytes.Index([]byte("JanFebMarAprMayJunJulAugSepOctNovDec"), s[3:6])
	if month%3 != 0 {
		return 0, false
	}
	month = month/3 + 1
	iso := [25]byte{s[7], s[8], s[9], s[10], '-', '0' + byte(month/10), '0' + byte(month%10), '-', s[0], s[1], 'T'}
	copy(iso[11:], s[12:])
	return parseISO(iso[:], time.UTC)
}

// twoDigits is the number at s[i:i+2], or a large one if there is none.
func twoDigits(s []byte, i int) int {
	if high, low := at(s, i)-'0', at(s, i+1)-'0'; high <= 9 && low <= 9 {
		return int(high)*10 + int(low)
	}
	return 100
}

// parseISO reads ISO 8601 in all the forms that programs write, which would take time.Parse a layout each.
func parseISO(s []byte, zone *time.Location) (int64, bool) {
	century, year, month, day := twoDigits(s, 0), twoDigits(s, 2), twoDigits(s, 5), twoDigits(s, 8)
	if max(century, year, day) > 99 || s[4] != '-' || s[7] != '-' || month < 1 || month > 12 || day < 1 {
		return 0, false
	}
	year += 100 * century
	var hour, minute, second, micros int
	i := 10
	if c := at(s, i); (c == 'T' || c == 't' || c == ' ') && at(s, 13) == ':' {
		hour, minute, i = twoDigits(s, 11), twoDigits(s, 14), 16
		if at(s, i) == ':' {
			second, i = twoDigits(s, 17), 19
		}
		if c := at(s, i); i == 19 && (c == '.' || c == ',') && at(s, i+1)-'0' <= 9 {
			i++
			for scale := 100000; at(s, i)-'0' <= 9; i, scale = i+1, scale/10 {
				micros += scale * int(s[i]-'0')
			}
		}
	}
	if hour > 23 || minute > 59 || second > 60 ||
		day > 28 && day > time.Date(year, time.Month(month+1), 0, 0, 0, 0, 0, time.UTC).Day() {
		return 0, false
	}
	if suffix := bytes.TrimPrefix(s[i:], []byte(" ")); len(suffix) > 0 {
		offset, ok := zoneOffset(suffix)
		if !ok || i == 10 {
			return 0, false
		}
		minute, zone = minute-offset, time.UTC
	}
	return time.Date(year, time.Month(month), day, hour, minute, second, micros*1000, zone).UnixMicro(), true
}

func zoneOffset(s []byte) (minutes int, ok bool) {
	if string(s) == "Z" || string(s) == "z" || string(s) == "UTC" {
		return 0, true
	}
	hours := twoDigits(s, 1)
	if len(s) == 5 || len(s) == 6 && s[3] == ':' {
		minutes = twoDigits(s, len(s)-2)
	} else if len(s) != 3 {
		return 0, false
	}
	if ok = hours < 24 && minutes < 60; s[0] == '-' {
		return -60*hours - minutes, ok
	}
	return 60*hours + minutes, ok && s[0] == '+'
}
