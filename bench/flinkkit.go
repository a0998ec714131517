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

	"github.com/zeebo/xxh3"
)

const flinkVersion = "2.2.0"

//go:embed flink/*.java
var javaSources embed.FS

// flinkKit is what it takes to start Flink: its distribution's jars, and the jar of the jobs.
type flinkKit struct{ lib, jobs string }

func prepareFlink(ctx context.Context, cache string) (flinkKit, error) {
	home := os.Getenv("FLINK_HOME")
	prefix := filepath.Join(cache, "flink-"+flinkVersion)
	install := home == ""
	if install {
		home = filepath.Join(prefix, "pyflink")
	}
	kit := flinkKit{lib: filepath.Join(home, "lib")}
	dist := filepath.Join(kit.lib, "flink-dist-"+flinkVersion+".jar")
	_, err := os.Stat(dist)
	if err != nil && install {
		log.Printf("installing Flink in %s", prefix)
		err = tool(ctx, "micromamba", "create", "--yes", "--prefix", prefix, "--no-deps",
			"--override-channels", "--channel", "conda-forge", "apache-flink-libraries="+flinkVersion)
	}
	if err != nil {
		return kit, fmt.Errorf("%w; install micromamba, or set FLINK_HOME to an unpacked Flink %s", err, flinkVersion)
	}
	kit.jobs, err = compileJobs(ctx, cache, dist)
	return kit, err
}

// compileJobs returns a jar that is named for its sources, and so is built once.
func compileJobs(ctx context.Context, cache, dist string) (string, error) {
	names, err := fs.Glob(javaSources, "flink/*.java")
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(cache, "javac-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, javaSources); err != nil {
		return "", err
	}
	classes := filepath.Join(dir, "classes")
	javac := []string{"javac", "-Xlint:all", "-Werror", "-proc:none", "--release", "17", "-cp", dist, "-d", classes}
	var all []byte
	for _, name := range names {
		text, err := javaSources.ReadFile(name)
		if err != nil {
			return "", err
		}
		all, javac = append(all, text...), append(javac, filepath.Join(dir, name))
	}
	jar := filepath.Join(cache, fmt.Sprintf("jobs-%016x.jar", xxh3.Hash(all)))
	if _, err := os.Stat(jar); err == nil {
		return jar, nil
	}
	if err := tool(ctx, javac...); err != nil {
		return "", fmt.Errorf("compile Flink's jobs, which takes JDK 17: %w", err)
	}
	built := filepath.Join(dir, "jobs.jar")
	if err := tool(ctx, "jar", "--create", "--file", built, "--main-class", "bench.Jobs", "-C", classes, "."); err != nil {
		return "", err
	}
	return jar, os.Rename(built, jar)
}

func tool(ctx context.Context, argv ...string) error {
	if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", argv[0], err, out)
	}
	return nil
}
