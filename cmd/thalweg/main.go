// Thalweg runs stream jobs, in one process or across a cluster.
package main

import (
	"os"

	"github.com/thalweg-io/thalweg/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
