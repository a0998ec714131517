//go:build linux && amd64

// Probed is thalweg as the soak runs it: the same command line, in a process whose wall clock a test can set and
// whose heap it can weigh. An agent serves these controls at the loopback address in PROBE_ADDR, and starts with its
// clock PROBE_SKEW seconds ahead. Nothing of this is in the product.
package main

import (
	"encoding/json"
	"log"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"

	"github.com/thalweg-io/thalweg/internal/cli"
)

func main() {
	if address := os.Getenv("PROBE_ADDR"); address != "" {
		if !interceptClock() {
			log.Fatal("this kernel has no vDSO, so the clock cannot be skewed")
		}
		if err := setSkew(os.Getenv("PROBE_SKEW")); err != nil {
			log.Fatal(err)
		}
		controls := http.NewServeMux()
		controls.HandleFunc("POST /skew/{seconds}", stepClock)
		controls.HandleFunc("POST /weigh", weigh)
		controls.HandleFunc("POST /leak", leak)
		go func() { log.Fatal(http.ListenAndServe(address, controls)) }()
	}
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func setSkew(seconds string) error {
	n, err := strconv.ParseInt(seconds, 10, 64)
	if err == nil {
		skew.Store(n)
	}
	return err
}

func stepClock(w http.ResponseWriter, r *http.Request) {
	if err := setSkew(r.PathValue("seconds")); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func weigh(w http.ResponseWriter, _ *http.Request) {
	runtime.GC()
	debug.FreeOSMemory() // which collects again, and only then does a sync.Pool let go
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	_ = json.NewEncoder(w).Encode(struct{ Heap, Goroutines int }{int(memory.HeapAlloc), runtime.NumGoroutine()})
}

// leak loses a goroutine, a descriptor, and as many bytes as it is asked to both in memory and in a folder.
func leak(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.FormValue("bytes"))
	lost := make([]byte, size)
	for i := range lost {
		lost[i] = 1 // untouched pages are not resident
	}
	file, err := os.CreateTemp(r.FormValue("dir"), "leak")
	if err == nil {
		_, err = file.Write(lost)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	go func() {
		<-make(chan struct{})
		runtime.KeepAlive(file)
		runtime.KeepAlive(lost)
	}()
}
