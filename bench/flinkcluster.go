package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// flink is a standalone session cluster: one JobManager, and TaskManagers of one slot each.
type flink struct {
	kit      flinkKit
	dir      string
	tuning   tuning
	ports    []lab.Port
	rest     string // a URL
	manager  *lab.Process
	workers  map[string]*lab.Process // by resource id
	started  int                     // workers so far
	jar      string                  // the id of the uploaded jobs
	job      string                  // the current job's path in the REST API
	finished bool                    // the current job ended by itself
}

func (k flinkKit) launch(ctx context.Context, dir string, shape shape) (runner, error) {
	f := &flink{kit: k, dir: dir, tuning: shape.tuning, workers: map[string]*lab.Process{}}
	if err := f.start(ctx, shape.workers); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *flink) start(ctx context.Context, workers int) (err error) {
	for range 2 {
		port, err := lab.ReservePort()
		if err != nil {
			return err
		}
		f.ports = append(f.ports, port)
	}
	f.rest = fmt.Sprintf("http://127.0.0.1:%d", f.ports[1].Number)
	config := fmt.Sprintf(flinkConfig, f.ports[0].Number, f.ports[1].Number, f.dir) + f.tuning.config
	err = errors.Join(
		os.Mkdir(filepath.Join(f.dir, "tmp"), 0o700),
		os.WriteFile(filepath.Join(f.dir, "config.yaml"), []byte(config), 0o600),
		os.WriteFile(filepath.Join(f.dir, "log4j2.properties"), []byte(flinkLogging), 0o600))
	if err != nil {
		return err
	}
	f.manager, err = f.java("jobmanager", []string{"-Xms1g", "-Xmx1g"},
		"org.apache.flink.runtime.entrypoint.StandaloneSessionClusterEntrypoint")
	if err != nil {
		return err
	}
	if err := f.addWorkers(ctx, workers); err != nil {
		return err
	}
	return f.upload(ctx)
}

func (f *flink) java(name string, options []string, class string, args ...string) (*lab.Process, error) {
	argv := []string{
		"java", "-cp", f.kit.classPath(filepath.Join(f.kit.lib, "*")),
		"-Dlog4j.configurationFile=" + filepath.Join(f.dir, "log4j2.properties"),
		"-Djava.net.preferIPv4Stack=true", "-XX:+IgnoreUnrecognizedVMOptions",
	}
	argv = append(argv, opens("java.lang", "java.net", "java.io", "java.nio", "java.util", "sun.nio.ch")...)
	argv = slices.Concat(argv, options, []string{class, "--configDir", f.dir}, args)
	return lab.StartProcess(filepath.Join(f.dir, name+".log"), nil, argv...)
}

// addWorkers starts TaskManagers, and waits until every slot is free.
func (f *flink) addWorkers(ctx context.Context, count int) error {
	for range count {
		f.started++
		id := fmt.Sprint("worker", f.started)
		worker, err := f.java(id, append([]string{"-Xms3g", "-Xmx3g"}, f.tuning.jvm...),
			"org.apache.flink.runtime.taskexecutor.TaskManagerRunner", "-Dtaskmanager.resource-id="+id)
		if err != nil {
			return err
		}
		f.workers[id] = worker
	}
	return f.awaitFreeSlots(ctx)
}

func (f *flink) awaitFreeSlots(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*lab.Patience)
	defer cancel()
	return lab.Await(ctx, "Flink's slots", func(ctx context.Context) error {
		var slots struct {
			Total int `json:"slots-total"`
			Free  int `json:"slots-available"`
		}
		err := f.get(ctx, "/overview", &slots)
		if err == nil && (slots.Total != len(f.workers) || slots.Free != slots.Total) {
			err = fmt.Errorf("%d of %d are free, and there should be %d", slots.Free, slots.Total, len(f.workers))
		}
		return err
	})
}

// mend ends the job, and replaces the workers that were killed or frozen.
func (f *flink) mend(ctx context.Context) error {
	lost := 0
	for id, worker := range f.workers {
		if worker.Frozen() || !worker.Running() {
			worker.Kill()
			delete(f.workers, id)
			lost++
		}
	}
	if err := f.remove(ctx); err != nil {
		return err
	}
	return f.addWorkers(ctx, lost)
}

func (f *flink) processes() []*lab.Process {
	var processes []*lab.Process
	if f.manager != nil {
		processes = append(processes, f.manager)
	}
	for _, worker := range f.workers {
		processes = append(processes, worker)
	}
	return processes
}

func (f *flink) stateDir() string { return filepath.Join(f.dir, "checkpoints") }

func (f *flink) close() {
	for _, process := range f.processes() {
		process.Kill()
	}
	for _, port := range f.ports {
		port.Release()
	}
}
