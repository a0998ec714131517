// Package format turns records (lines, JSON, CSV, MessagePack, log lines) into columns, and columns into records.
// It decodes only the fields that a job reads, checks the whole of each record, keeps numbers exact and allocates
// nothing per tuple. Where input is ambiguous it names the key that settles it, and never guesses.
package format

import "github.com/thalweg-io/thalweg/internal/job"

// Typing holds the keys that say what decoded fields mean. Sources and the parse operator embed it.
type Typing struct {
	Fields  job.Mapping[string] `key:"fields" doc:"Types of fields: int, float, decimal, bool, string or time."`
	Missing []string            `key:"missing" doc:"More spellings of an empty cell."`
	Decimal string              `key:"decimal" doc:"The decimal mark of numbers written as text: a point or a comma."`
	Units   []string            `key:"units" doc:"What may stand beside a declared number and is dropped, such as % or kg."`
	Time    *Time               `key:"time" doc:"Takes each tuple's time from one of its fields."`
}

// Time says where event time comes from, and how long to wait for it.
type Time struct {
	Field    string        `key:"field" doc:"The field that holds the time; it may be a dotted path." required:"true"`
	Clock    string        `key:"clock" doc:"The field that holds the time of day, if field has only the date."`
	Format   string        `key:"format" doc:"unix, unix_ms, unix_us, month_first, day_first or a strftime pattern; ISO 8601 if absent."`
	Zone     string        `key:"zone" doc:"The zone of times that name none; UTC if absent."`
	MaxDelay *job.Duration `key:"max_delay" doc:"How far out of order rows may come; if absent, any amount on finite input and 5s on endless input."`
	Idle     *job.Duration `key:"idle" doc:"How long a silent split holds time back; 1m if absent."`
}
