package main

// costCase is one thing whose cost is listed. It sits in a job that is otherwise a generator and a discard sink.
// In its keys, $DIR, $ADDRESS, $SELF and $COUNT stand for what is known only once it runs.
type costCase struct {
	name string

	// An operator reads "rows", which has seq, key and amount, or "other", which it may define itself.
	operator string
	before   string // a vertex ahead of it, named "other"
	gives    string // the fields that it adds or leaves, if not just those of its input
	keyed    bool
	replaces bool // none of its input's fields is left

	file   string // for a source, the kind of file that it reads
	source string // its keys, if it is no file source
	sink   string

	runOnly bool
}

const (
	counted  = "type: aggregate, inputs: [rows], key: [key], values: {n: count()}, "
	timeKeys = "time: {field: seq, format: unix_us, max_delay: 0s}"
)

func aggregateCase(name, keys string) costCase {
	return costCase{name: "aggregate-" + name, operator: keys, gives: "key n", keyed: true, replaces: true}
}

var costCases = []costCase{
	{name: "generate", operator: "type: filter, inputs: [rows], where: seq >= 0", keyed: true},
	{name: "filter", operator: "type: filter, inputs: [rows], where: amount > 250 and key != 7"},
	{name: "map", operator: "type: map, inputs: [rows], set: {gross: amount * 1.2 + key}", gives: "gross"},
	{name: "map-function", operator: `type: map, inputs: [rows], set: {label: "upper(string(key))"}`, gives: "label"},
	{name: "split", before: `type: map, inputs: [rows], set: {text: '"one two three four"'}`,
		operator: "type: split, inputs: [other], field: text, as: word", gives: "word"},
	{name: "explode", file: "jsonl", operator: "type: explode, inputs: [in], field: tags, as: tag", gives: "tag"},
	{name: "work", operator: "type: work, inputs: [rows], cpu: 1us"},
	{name: "exec", operator: `type: exec, inputs: [rows], command: ["$SELF", as-multilang, "0"], state: false, ` +
		"fields: [seq, key, amount], outputs: [seq, key, amount]", gives: "seq key amount", replaces: true},
	{name: "parse-json", file: "json.txt", operator: "type: parse, inputs: [in], format: json"},
	{name: "parse-logfmt", file: "logfmt.txt", operator: "type: parse, inputs: [in], format: logfmt"},
	{name: "parse-pattern", file: "logfmt.txt", gives: "seq key amount", replaces: true,
		operator: `type: parse, inputs: [in], pattern: '^seq=(?P<seq>\d+) key=(?P<key>\d+) amount=(?P<amount>\d+)'`},
	{name: "parse-combined", file: "combined.txt", operator: "type: parse, inputs: [in], format: combined",
		gives: "client time path status", replaces: true},

	aggregateCase("every", counted+"emit: every"),
	aggregateCase("changes", counted+"emit: changes"),
	aggregateCase("tumbling", counted+"window: {size: 10s}"),
	aggregateCase("sliding", counted+"window: {size: 10s, slide: 2s}"),
	aggregateCase("session", counted+"window: {gap: 20s}"),
	aggregateCase("percentile", `type: aggregate, inputs: [rows], key: [key], values: {n: "percentile(amount, 95)"}, emit: final`),
	{name: "top", operator: "type: top, inputs: [rows], n: 10, by: amount, key: [key]", gives: "rank", keyed: true},
	{name: "dedupe", operator: "type: dedupe, inputs: [rows], key: [key], within: 1h", keyed: true},
	{name: "changed", operator: "type: changed, inputs: [rows], key: [key], field: amount", keyed: true},
	{name: "join-latest", before: "type: map, inputs: [rows], set: {price: amount}, keep: [key]",
		operator: "type: join, inputs: [rows, other], key: [key], latest: true", gives: "price", keyed: true},
	{name: "join-within", before: "type: map, inputs: [rows], set: {price: amount}, keep: [seq]",
		operator: "type: join, inputs: [rows, other], key: [seq], within: 1s", gives: "price"},

	{name: "read-lines", file: "json.txt", gives: "line", replaces: true},
	{name: "read-json", file: "jsonl"},
	{name: "read-csv", file: "csv"},
	{name: "read-tsv", file: "tsv"},
	{name: "read-msgpack", file: "msgpack"},
	{name: "read-json-gzip", file: "jsonl.gz"},
	{name: "read-json-zstd", file: "jsonl.zst"},
	{name: "read-stdin", file: "jsonl", source: "type: stdin, format: json", runOnly: true},
	{name: "read-exec", source: `type: exec, command: ["$SELF", as-multilang, "$COUNT"], outputs: [seq], finite: true, ` +
		"parallelism: 1", gives: "seq", replaces: true},

	{name: "write-lines", sink: fileSink + "lines", before: "type: map, inputs: [rows], keep: [seq]", replaces: true},
	{name: "write-json", sink: fileSink + "json"},
	{name: "write-csv", sink: fileSink + "csv"},
	{name: "write-tsv", sink: fileSink + "tsv"},
	{name: "write-msgpack", sink: fileSink + "msgpack"},
	{name: "write-stdout", sink: "type: stdout", runOnly: true},
	{name: "write-tcp", sink: `type: tcp, address: "$ADDRESS"`},
	{name: "write-http", sink: `type: http, url: "http://$ADDRESS/", batch: 1000`},
}

const fileSink = `type: file, path: "$DIR/output", shared: true, overwrite: true, format: `

// costShape describes the tuples that a case is given.
type costShape struct {
	name string
	key  string // an expression of seq
	many bool
	wide bool
}

// The multiplier shares no factor with the numbers of keys, so every key comes once before any comes again.
// Under skew, six tuples in seven have one of three keys.
var (
	fewKeys    = costShape{name: "1,000 keys", key: "seq * 7919 % 1000"}
	wideRows   = costShape{name: "1,000 keys, wide", key: fewKeys.key, wide: true}
	skewedWide = costShape{name: "1,000 keys, skewed, wide", key: "seq % 7 == 0 ? seq * 7919 % 1000 : seq % 3", wide: true}
	manyKeys   = costShape{name: "10M keys", key: "seq * 7919 % 10000000", many: true}
	manySkewed = costShape{name: "10M keys, skewed", key: "seq % 7 == 0 ? seq * 7919 % 10000000 : seq % 3", many: true}
)

// shapes leaves out those that could make no difference to a case: keys to what has none, and width to what reads the
// same few fields of any tuple.
func (c costCase) shapes() []costShape {
	switch {
	case c.keyed:
		return []costShape{fewKeys, skewedWide, manyKeys, manySkewed}
	case c.replaces && (c.file == "" || c.file == "combined.txt"):
		return []costShape{fewKeys}
	}
	return []costShape{fewKeys, wideRows}
}
