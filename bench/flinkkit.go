package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
)

const flinkVersion = "2.4.0"

// flinkKit adds the jars of Flink's distribution, which Maven Central lacks.
type flinkKit struct {
	javaKit
	lib string
}

func prepareFlink(ctx context.Context, cache string) (launcher, error) {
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
		err = tool(ctx, "python3", "-m", "pip", "install", "--no-deps", "--upgrade", "--target", prefix,
			"apache-flink-libraries=="+flinkVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; install pip, or set FLINK_HOME to an unpacked Flink %s", err, flinkVersion)
	}
	kit.javaKit, err = prepareJava(ctx, cache, onFlink, dist)
	return kit.launch, err
}
