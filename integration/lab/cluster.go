package lab

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Config describes a cluster.
type Config struct {
	Dir    string       // holds the key, data folders, logs and job files; the caller removes it
	Nodes  []NodeConfig // make([]NodeConfig, 3) is three plain agents
	Expect int          // agents that found the cluster; by default three, or all if there are fewer
	Flags  []string     // added to every agent's command line
	Env    []string     // NAME=VALUE, added to every agent's environment
	Binary string       // the program to run; by default this work tree's thalweg
}

// NodeConfig is what sets one agent apart.
type NodeConfig struct {
	Name  string // by default n1, n2, ...
	Host  string // the mesh's address, by default 127.0.0.1; the API is always on the agent's own loopback
	Flags []string
	Env   []string
	// Prefix goes before the agent's command and before client commands sent to it, as in ip netns exec NAME.
	// It must exec its arguments, so that signals reach the agent.
	Prefix []string
	// Quota, if set, caps the agent from its first instruction. Client commands stay outside it.
	Quota *Quota
}

// Cluster is a set of agents that share a key. Jobs may touch files under Dir.
// Client commands may run concurrently with anything; Add, Close and a node's Start belong to one goroutine.
type Cluster struct {
	Dir     string
	KeyFile string
	Token   string // has the admin role
	Nodes   []*Node

	config Config
	binary string
	ports  []Port
	roster roster
}

// Node is one agent. Its Process is the latest one started; Kill, Freeze, Thaw, Terminate and Usage come from it.
type Node struct {
	NodeConfig // changes take effect at the next Start
	*Process
	Mesh    string // HOST:PORT
	API     string // a URL
	DataDir string
	Log     string // the file that holds the output of all its runs

	cluster *Cluster
}

// Start launches a cluster and returns once every agent is alive under a leader.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c, err := New(ctx, config)
	if err != nil {
		return nil, err
	}
	for _, node := range c.Nodes {
		if err = node.Start(); err != nil {
			break
		}
	}
	if err == nil {
		err = c.AwaitReady(ctx)
	}
	for _, node := range c.Nodes {
		if err == nil && !node.Running() {
			err = fmt.Errorf("%s exited at once", node.Name)
		}
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("%w\n%s", err, c.Logs(20))
	}
	return c, nil
}

// New prepares a cluster's key, token and addresses, and starts nothing.
func New(ctx context.Context, config Config) (*Cluster, error) {
	binary := config.Binary
	if binary == "" {
		var err error
		if binary, err = Binary(); err != nil {
			return nil, err
		}
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	config.Expect = cmp.Or(config.Expect, min(3, len(config.Nodes)))
	c := &Cluster{Dir: config.Dir, KeyFile: filepath.Join(config.Dir, "cluster.key"), config: config, binary: binary}
	key, err := output(ctx, nil, []string{binary, "keygen"})
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(c.KeyFile, key, 0o600); err != nil {
		return nil, err
	}
	token, err := output(ctx, nil, []string{binary, "token", "--key-file", c.KeyFile, "--role", "admin"})
	if err != nil {
		return nil, err
	}
	c.Token = strings.TrimSpace(string(token))
	for _, node := range config.Nodes {
		if _, err := c.Add(node); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Add prepares one more agent, which joins the others when it is started.
func (c *Cluster) Add(config NodeConfig) (*Node, error) {
	var numbers [2]int
	for i := range numbers {
		port, err := ReservePort()
		if err != nil {
			return nil, err
		}
		c.ports, numbers[i] = append(c.ports, port), port.Number
	}
	config.Name = cmp.Or(config.Name, fmt.Sprintf("n%d", len(c.Nodes)+1))
	config.Host = cmp.Or(config.Host, "127.0.0.1")
	node := &Node{
		NodeConfig: config,
		Mesh:       net.JoinHostPort(config.Host, strconv.Itoa(numbers[0])),
		API:        "http://" + loopback(numbers[1]),
		DataDir:    filepath.Join(c.Dir, config.Name),
		Log:        filepath.Join(c.Dir, config.Name+".log"),
		cluster:    c,
	}
	c.Nodes = append(c.Nodes, node)
	return node, nil
}

// Node returns the agent of that name, or nil.
func (c *Cluster) Node(name string) *Node {
	for _, node := range c.Nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// Close kills every agent. Their files stay.
func (c *Cluster) Close() {
	for _, node := range c.Nodes {
		if node.Process != nil {
			node.Kill()
		}
	}
	for _, port := range c.ports {
		port.Release()
	}
}

// Logs returns the last lines of every agent's log, for a failure report.
func (c *Cluster) Logs(lines int) string {
	var report strings.Builder
	for _, node := range c.Nodes {
		fmt.Fprintf(&report, "--- %s\n%s\n", node.Name, Tail(node.Log, lines))
	}
	return report.String()
}

// Tail returns the last lines of a file, or why it cannot be read.
func Tail(path string, lines int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Start launches the agent on its data folder and ports, and does not wait for it to join.
func (n *Node) Start() error {
	if n.Process != nil && n.Running() {
		return fmt.Errorf("%s is already running", n.Name)
	}
	c := n.cluster
	argv := slices.Concat(n.Quota.prefix(), n.Prefix, []string{
		c.binary, "agent", "--name", n.Name, "--data-dir", n.DataDir, "--key-file", c.KeyFile,
		"--bind", n.Mesh, "--advertise", n.Mesh, "--api", strings.TrimPrefix(n.API, "http://"),
		"--expect", strconv.Itoa(c.config.Expect), "--allow-path", c.Dir,
	}, c.config.Flags, n.Flags)
	for _, peer := range c.Nodes {
		argv = append(argv, "--join", peer.Mesh)
	}
	process, err := StartProcess(n.Log, slices.Concat(c.config.Env, n.Env), argv...)
	if err != nil {
		return err
	}
	n.Process = process
	c.roster.enter(n)
	return nil
}

// Restart kills the agent if it is running, and starts it again on the same data folder.
func (n *Node) Restart() error {
	if n.Process != nil {
		n.Kill()
	}
	return n.Start()
}
