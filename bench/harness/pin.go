package harness

import (
	"fmt"
	"log"
	"os"

	"golang.org/x/sys/unix"
)

// Pins holds files in the page cache. Some hosts drop pages that have lain unused for a minute, and reading them again
// would be timed.
type Pins map[string]func()

// Add pins the paths that are not empty. Where it may not, it says so and goes on, since most hosts keep a file anyway.
func (p Pins) Add(paths ...string) {
	for _, path := range paths {
		if path == "" || p[path] != nil {
			continue
		}
		release, err := pin(path)
		if err != nil {
			log.Printf("%v; figures may include reading it from the disk", err)
			release = func() {}
		}
		p[path] = release
	}
}

// Release lets the files go.
func (p Pins) Release() {
	for _, release := range p {
		release()
	}
}

func pin(path string) (release func(), err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	pages, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	release = func() { _ = unix.Munmap(pages) } // fails only for what is not mapped
	if err := unix.Mlock(pages); err != nil {
		release()
		return nil, fmt.Errorf("keep %s in memory, which needs root or a higher `ulimit -l`: %w", path, err)
	}
	return release, nil
}
