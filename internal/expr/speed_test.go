package expr

import "testing"

func BenchmarkEval(b *testing.B) {
	const rows = 4096
	for _, source := range []string{
		`count * 3`, `count * 0.908`, `fare + tip`, `count > 2.5`, `x * 0.5`, `fare != nil`, `ok ? count : len`, `not ok`,
		`gone ?? count`, `count in [1, 2, 3]`, `type in ["a", "Edit"]`, `gone > 1 and ok`, `upper(string(big))`, `float(fare)`,
	} {
		b.Run(source, func(b *testing.B) {
			e, batch := bindSample(b, source, rows)
			for b.Loop() {
				e.Eval(batch)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*rows), "ns/row")
		})
	}
}
