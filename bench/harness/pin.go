package harness

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Pin reads a file into the page cache, and keeps it there until release is called. Some hosts drop pages that have
// lain unused for a minute, and reading them again would be timed.
func Pin(path string) (release func(), err error) {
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
