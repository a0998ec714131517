package main

import (
	"log"

	"github.com/thalweg-io/thalweg/bench/harness"
)

// pins holds files in the page cache, so that no figure includes reading one from the disk again.
type pins map[string]func()

// add pins the paths that are not empty. Where it may not, it says so and goes on, since most hosts keep a file anyway.
func (p pins) add(paths ...string) {
	for _, path := range paths {
		if path == "" || p[path] != nil {
			continue
		}
		release, err := harness.Pin(path)
		if err != nil {
			log.Printf("%v; figures may include reading it from the disk", err)
			release = func() {}
		}
		p[path] = release
	}
}

func (p pins) release() {
	for _, release := range p {
		release()
	}
}
