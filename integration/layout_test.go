package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/thalweg-io/thalweg/"

// layers is the table of docs/architecture.md: a package may import only those of its own entry or of a later one.
var layers = []string{
	"bench", "integration", "examples", "cmd", "sdk", "internal/cli", "agent", "internal/client", "internal/simulate",
	"internal/jobtest", "internal/reference", "consensus",
	"monitor", "migrate", "policy", "internal/compile", "internal/engine", "internal/connector", "internal/operator",
	"internal/format", "internal/expr", "internal/state", "internal/transport", "sdk/operator", "internal/cluster", "internal/job",
	"internal/tuple", "internal/durable",
}

// soleImporters names the one package that may use each of these libraries.
var soleImporters = map[string]string{
	"github.com/hashicorp/raft": "consensus", "github.com/hashicorp/serf": "monitor", "github.com/hashicorp/memberlist": "monitor",
}

func layerOf(path string) int {
	// sdk/operator lies far below the folder that holds it.
	if exact := slices.Index(layers, path); exact >= 0 {
		return exact
	}
	return slices.IndexFunc(layers, func(layer string) bool { return strings.HasPrefix(path+"/", layer+"/") })
}

func TestImportsPointDown(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		if layerOf(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, imported := range fields[1:] {
			if own, ours := strings.CutPrefix(imported, module); ours && layerOf(own) < layerOf(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, own)
			}
			for library, importer := range soleImporters {
				if strings.HasPrefix(imported, library) && pkg != importer {
					t.Errorf("%s imports %s, which only %s may", pkg, imported, importer)
				}
			}
			if pure := pkg == "policy" || pkg == "migrate/protocol"; pure && slices.Contains([]string{"os", "net", "sync"}, imported) {
				t.Errorf("%s must stay pure, and imports %s", pkg, imported)
			}
		}
	}
}
