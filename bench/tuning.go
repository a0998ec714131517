package main

// tuning is what a row adds to a peer's common settings.
type tuning struct {
	jvm    []string // for the workers
	config string   // Flink only
}

var (
	forThroughput = tuning{jvm: []string{"-XX:+UseParallelGC", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages"}}
	// Jet keeps two snapshots and their backups on the heap, beside the state.
	forTailLatency = tuning{jvm: []string{
		"-Xms5g", "-Xmx5g",
		"-XX:+UseG1GC", "-XX:MaxGCPauseMillis=5", "-XX:+AlwaysPreTouch", "-XX:+UseTransparentHugePages",
	}}
	forRecovery = tuning{config: quickRestores + `
heartbeat.interval: 200 ms
heartbeat.timeout: 1 s
heartbeat.rpc-failure-threshold: 1
`}
	forRescaling = tuning{config: quickRestores + `
jobmanager.scheduler: adaptive
jobmanager.adaptive-scheduler.executing.cooldown-after-rescaling: 0 ms
jobmanager.adaptive-scheduler.executing.resource-stabilization-timeout: 0 ms
`}
)

const quickRestores = `
execution.state-recovery.from-local: true
execution.checkpointing.snapshot-compression: true
`

// flinkConfig takes the RPC port, the REST port and the cluster's folder.
// The memory sizes are those that Flink's start scripts would work out, for a heap of 3 GiB and no managed memory.
const flinkConfig = `
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
jobmanager.rpc.port: %[1]d
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: %[2]d
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
io.tmp.dirs: "%[3]s/tmp"
web.tmpdir: "%[3]s/tmp"
web.refresh-interval: 100 ms
cluster.registration.error-delay: 100 ms
cluster.registration.refused-registration-delay: 100 ms
cluster.registration.max-timeout: 1 s

# The jobs are on the JVMs' class path, so that their compiled code outlives each run.
classloader.resolve-order: parent-first
pipeline.object-reuse: true
pipeline.generic-types: false
state.backend.type: hashmap
execution.checkpointing.interval: 1 s
execution.checkpointing.mode: EXACTLY_ONCE
execution.checkpointing.dir: "file://%[3]s/checkpoints"
restart-strategy.type: fixed-delay
restart-strategy.fixed-delay.attempts: 20
restart-strategy.fixed-delay.delay: 100 ms

taskmanager.numberOfTaskSlots: 1
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128 mb
taskmanager.memory.framework.off-heap.size: 128 mb
taskmanager.memory.task.heap.size: 2944 mb
taskmanager.memory.task.off-heap.size: 0 b
taskmanager.memory.network.min: 128 mb
taskmanager.memory.network.max: 128 mb
taskmanager.memory.managed.size: 0 b
taskmanager.memory.jvm-metaspace.size: 256 mb
taskmanager.memory.jvm-overhead.min: 256 mb
taskmanager.memory.jvm-overhead.max: 256 mb
`

const flinkLogging = `
rootLogger.level = WARN
rootLogger.appenderRef.console.ref = console
appender.console.name = console
appender.console.type = CONSOLE
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = %d{HH:mm:ss.SSS} %p %c{1} %m%n
`
