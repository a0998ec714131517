package main

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// javaSources has a folder for each peer, with its jobs and a list of its libraries, and one that all share.
//
//go:embed java
var javaSources embed.FS

// javaKit is what it takes to start a peer's JVM.
type javaKit struct{ libraries, jobs string }

func (k javaKit) classPath(more ...string) string {
	return strings.Join(append(more, filepath.Join(k.libraries, "*"), k.jobs), string(os.PathListSeparator))
}

// prepareJava fetches a peer's libraries and compiles its jobs. Each is named for its sources, and so is made once.
func prepareJava(ctx context.Context, cache string, peer systemName, jars ...string) (kit javaKit, err error) {
	dir, err := os.MkdirTemp(cache, "javac-")
	if err != nil {
		return kit, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, javaSources); err != nil {
		return kit, err
	}
	own := "java/" + string(peer)
	pom, pomSum := sourcesIn(dir, own+"/pom.xml")
	sources, sum := sourcesIn(dir, own+"/*.java", "java/shared/*.java")
	kit.libraries = filepath.Join(cache, fmt.Sprintf("%s-libraries-%016x", peer, pomSum))
	kit.jobs = filepath.Join(cache, fmt.Sprintf("%s-jobs-%016x.jar", peer, sum^pomSum))

	err = buildOnce(kit.libraries, dir, func(out string) error {
		log.Printf("fetching the libraries of %s with Maven", peer)
		return tool(ctx, "mvn", "-B", "-q", "-f", pom[0], "dependency:copy-dependencies", "-DoutputDirectory="+out)
	})
	if err != nil {
		return kit, err
	}
	return kit, buildOnce(kit.jobs, dir, func(out string) error {
		classes := filepath.Join(dir, "classes")
		path := strings.Join(append(jars, filepath.Join(kit.libraries, "*")), string(os.PathListSeparator))
		javac := []string{"javac", "-Xlint:all", "-Werror", "-proc:none", "--release", "25", "-cp", path, "-d", classes}
		if err := tool(ctx, slices.Concat(javac, sources)...); err != nil {
			return fmt.Errorf("compile the jobs of %s, which takes JDK 25: %w", peer, err)
		}
		return tool(ctx, "jar", "--create", "--file", out, "-C", classes, ".")
	})
}

// sourcesIn gives the paths under dir of the embedded files that match, and a hash of their text.
func sourcesIn(dir string, patterns ...string) (paths []string, sum uint64) {
	hash := xxh3.New()
	for _, pattern := range patterns {
		names, _ := fs.Glob(javaSources, pattern) // the patterns are well formed, and embedded files can be read
		for _, name := range names {
			text, _ := javaSources.ReadFile(name)
			_, _ = hash.Write(text)
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths, hash.Sum64()
}

// buildOnce has build write in scratch what is missing at path, so that an interrupted build leaves nothing there.
func buildOnce(path, scratch string, build func(out string) error) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	out := filepath.Join(scratch, filepath.Base(path))
	if err := build(out); err != nil {
		return err
	}
	return os.Rename(out, path)
}

func tool(ctx context.Context, argv ...string) error {
	if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}

// opens lets a peer reach into the JDK's base packages, as its own start script does.
func opens(packages ...string) (options []string) {
	for _, opened := range packages {
		options = append(options, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	return options
}
