package cli

import (
	"os"
	"strings"
	"testing"
)

const testedJob = `name: big
sources:
  in: {type: kafka, brokers: "${UNSET_BROKERS}", topic: t}
operators:
  big: {type: filter, inputs: [in], where: "n > ${UNSET_LEAST}"}
sinks:
  out: {type: tcp, inputs: [big], address: {secret: address}}
`

func TestTestShowsEachDifference(t *testing.T) {
	const start = "variables: {UNSET_LEAST: 1}\ntests:\n- name: one\n  input: {in: [{n: 1}, {n: 2}, {n: 3}]}\n  "
	path := writeFile(t, "big.yaml", testedJob)
	expect(t, "test "+path, "", 2, "big.test.yaml; write it like this")
	for _, c := range []struct {
		tests  string
		status int
		words  string
	}{
		{start + "expect: {out: [{n: 3.0}, {n: 2, absent: null}]}", 0, "ok    one"},
		{start + "expect: {out: [{n: 2}, {n: 4}]}", 1, "missing     {\"n\":4}\n    unexpected  {\"n\":3}"},
		{start + "expect: {out: [{n: 2}, {n: 3}, {n: 3}]}", 1, "out: expected 3 rows, got 2"},
		{start + "expect: {out: [{n: 2}, {n: '3'}]}", 1, "1 of 1 test failed"},
		{start + "expect: {out: [{n: 3}, {n: 2}]}\n  ordered: true", 1, "another order from row 1"},
		{start + "rejects: [late]", 1, "rejects: expected 1, got 0"},
		{strings.Replace(start, "{n: 1}", "{n: x}", 1) + "expect: {out: [{n: 2}, {n: 3}]}", 1, "unexpected  big at in:1"},
		{start + "expect: {ot: []}", 2, `big.test.yaml:5: tests.0.expect.ot: the job has no sink "ot"`},
		{start + "ordered: true", 2, "checks nothing"},
		{start + "expct: {}", 2, "big.test.yaml is invalid"},
		{start[strings.Index(start, "tests"):] + "expect: {out: []}", 2, "UNSET_LEAST is not set"},
	} {
		if err := os.WriteFile(strings.TrimSuffix(path, "yaml")+"test.yaml", []byte(c.tests), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, "test "+path, "", c.status, c.words)
	}
}

func TestSchemaIsPrinted(t *testing.T) { expect(t, "schema", "", 0, `"right_key"`) }
