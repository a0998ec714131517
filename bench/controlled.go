package main

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// These are also in each peer's pom.xml.
const (
	jetVersion   = "5.7.0"
	stormVersion = "2.8.3"
)

// controlled is a cluster of Jet or of Storm. Each of its JVMs answers the harness through Control.java.
type controlled struct {
	ports []lab.Port
	jvms  []*lab.Process
	urls  []string
}

func prepareJet(ctx context.Context, cache string) (launcher, error) {
	kit, err := prepareJava(ctx, cache, onJet)
	// What Hazelcast asks for, to reach its fast paths on a modular JDK.
	options := append(opens("java.lang", "sun.nio.ch"), "--add-modules=java.se",
		"--add-exports=java.base/jdk.internal.ref=ALL-UNNAMED", "--add-opens=java.management/sun.management=ALL-UNNAMED",
		"--add-opens=jdk.management/com.sun.management.internal=ALL-UNNAMED")
	return func(ctx context.Context, dir string, shape shape) (runner, error) {
		heap := []string{"-Xms3g", "-Xmx3g"}
		return launchControlled(ctx, dir, shape.workers, kit, slices.Concat(options, heap, shape.tuning.jvm), "bench.Member")
	}, err
}

func prepareStorm(ctx context.Context, cache string) (launcher, error) {
	kit, err := prepareJava(ctx, cache, onStorm)
	return func(ctx context.Context, dir string, shape shape) (runner, error) {
		options := append([]string{"-Xms3g", "-Xmx3g", "-Dstorm.home=" + dir}, shape.tuning.jvm...)
		return launchControlled(ctx, dir, 1, kit, options, "bench.Worker")
	}, err
}

func launchControlled(
	ctx context.Context, dir string, jvms int, kit javaKit, options []string, class string,
) (runner, error) {
	c := &controlled{}
	java := []string{"java", "-cp", kit.classPath(), "-Djava.net.preferIPv4Stack=true", "-Djava.io.tmpdir=" + dir}
	if err := c.start(ctx, dir, jvms, slices.Concat(java, options, []string{class})); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *controlled) start(ctx context.Context, dir string, jvms int, command []string) error {
	var addresses []string // first each JVM's for its fellows, and then each one's for the harness
	for range 2 * jvms {
		port, err := lab.ReservePort()
		if err != nil {
			return err
		}
		c.ports, addresses = append(c.ports, port), append(addresses, fmt.Sprint("127.0.0.1:", port.Number))
	}
	for i := range jvms {
		jvm, err := lab.StartProcess(filepath.Join(dir, fmt.Sprintf("jvm%d.log", i+1)), nil, slices.Concat(command, []string{
			"dir=" + dir, "members=" + strings.Join(addresses[:jvms], ","),
			fmt.Sprint("port=", c.ports[i].Number), fmt.Sprint("control=", c.ports[jvms+i].Number),
		})...)
		if err != nil {
			return err
		}
		c.jvms, c.urls = append(c.jvms, jvm), append(c.urls, "http://"+addresses[jvms+i])
	}
	ctx, cancel := context.WithTimeout(ctx, 3*lab.Patience)
	defer cancel()
	return lab.Await(ctx, "the JVMs to answer", func(ctx context.Context) error {
		_, err := c.counts(ctx)
		return err
	})
}

func (c *controlled) command(ctx context.Context, name string, words ...string) error {
	return call(ctx, http.MethodPost, c.urls[0]+name, "text/plain", strings.NewReader(strings.Join(words, "\n")), nil)
}

func (c *controlled) submit(ctx context.Context, job job) error {
	if _, err := c.counts(ctx); err != nil { // asking starts them from nothing
		return err
	}
	return c.command(ctx, "/submit", job.arguments()...)
}

func (c *controlled) wait(ctx context.Context) error { return c.command(ctx, "/wait") }

func (c *controlled) remove(ctx context.Context) error { return c.command(ctx, "/remove") }

func (c *controlled) counts(ctx context.Context) (all counts, err error) {
	for _, url := range c.urls {
		var one struct{ Read, Rows int64 }
		if err := call(ctx, http.MethodPost, url+"/counts", "text/plain", nil, &one); err != nil {
			return all, err
		}
		all = counts{all.read + one.Read, all.rows + one.Rows}
	}
	return all, nil
}

func (c *controlled) processes() []*lab.Process { return c.jvms }

func (c *controlled) close() {
	for _, jvm := range c.jvms {
		jvm.Kill()
	}
	for _, port := range c.ports {
		port.Release()
	}
}
