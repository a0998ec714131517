package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples holds each command's examples, as what follows its name.
var examples = map[string][]string{
	"demo":      {"", "--keep"},
	"run":       {"examples/wordcount.yaml", "clicks.yaml --data-dir state"},
	"validate":  {"clicks.yaml"},
	"test":      {"examples/wordcount.yaml", "clicks.yaml tests/late-clicks.yaml"},
	"graph":     {"clicks.yaml", "clicks.yaml --format mermaid"},
	"plan":      {"clicks.yaml", "clicks.yaml --cluster examples/clusters/three-regions.yaml --policy all"},
	"simulate":  {"examples/scenarios/day.yaml --plots plots"},
	"dev":       {"--nodes 3", "--nodes 6 --domains 3 --rtt 40ms --bandwidth 100Mbit"},
	"keygen":    {"> cluster.key"},
	"keys":      {"add new.key", "use new.key", "remove old.key", "list"},
	"token":     {"--key-file cluster.key --role read --ttl 24h"},
	"agent":     {"--data-dir data --key-file cluster.key --expect 3 --join host1:7421,host2:7421,host3:7421", "--config agent.yaml"},
	"recover":   {"--data-dir /var/lib/thalweg"},
	"submit":    {"clicks.yaml", "clicks.yaml --dry-run", "clicks.yaml --from s3://bucket/clicks-1"},
	"jobs":      {"--json"},
	"status":    {"clicks"},
	"wait":      {"clicks --timeout 10m"},
	"pause":     {"clicks"},
	"resume":    {"clicks"},
	"stop":      {"clicks"},
	"delete":    {"clicks"},
	"savepoint": {"clicks s3://bucket/clicks-1", "clicks /srv/thalweg/clicks-1"},
	"rejects":   {"clicks", "clicks --replay"},
	"events":    {"clicks"},
	"migrate":   {"clicks counts --to n2", "clicks counts/0 --to n3"},
	"scale":     {"clicks counts 4"},
	"rebalance": {"clicks counts"},
	"release":   {"clicks counts"},
	"nodes":     {"--addr https://host1:7420"},
	"drain":     {"n2"},
	"undrain":   {"n2"},
	"forget":    {"n2"},
	"version":   {"--json"},
	"top":       {"", "> top.txt", "--json"},
	"explain":   {"clicks"},
	"tap":       {"clicks counts"},
	"schema":    {"> job.schema.json"},
}

func addExamples(root *cobra.Command) {
	for _, command := range root.Commands() {
		var lines []string
		for _, arguments := range examples[command.Name()] {
			lines = append(lines, "  "+strings.TrimSpace(command.CommandPath()+" "+arguments))
		}
		command.Example = strings.Join(lines, "\n")
	}
}
