//go:build e2e

package integration

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/thalweg-io/thalweg/integration/lab"
)

// A network gives each agent a namespace whose only way out is a TUN device, and carries the packets between them
// itself. So it can drop and delay them on a kernel without netem, and it changes nothing in the host's own namespace.
// The namespaces have no names, and end with the test.
type network struct {
	// stations are at 10.0.0.1 and up. The last is the test's own, which no fault touches.
	stations []station
	delay    time.Duration
	drops    atomic.Pointer[func(from, to int) bool]
	dropped  atomic.Int64
}

type station struct{ namespace, device *os.File }

func address(station int) string { return fmt.Sprint("10.0.0.", station+1) }

// onOwnThread lets act change its thread's namespace. The thread stays locked, so no other goroutine gets it.
func onOwnThread(act func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- act()
	}()
	return <-done
}

func (s *station) open(address string) (err error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a network namespace, which takes root: %w", err)
	}
	if s.namespace, err = os.Open("/proc/thread-self/ns/net"); err != nil {
		return err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("wire")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return err
	}
	s.device = os.NewFile(uintptr(fd), "wire")
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader("link set lo up\naddress add " + address + "/24 dev wire\nlink set wire up\n")
	if out, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}

// enter is what goes before a command to run it at the station.
func (s *station) enter() []string {
	return []string{"nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), s.namespace.Fd())}
}

func newNetwork(t *testing.T, hosts int, delay time.Duration) *network {
	t.Helper()
	n := &network{stations: make([]station, hosts+1), delay: delay}
	n.heal()
	for i := range n.stations {
		s := &n.stations[i]
		t.Cleanup(func() {
			s.device.Close()
			s.namespace.Close()
		})
		must(t, onOwnThread(func() error { return s.open(address(i)) }))
	}
	for i := range n.stations {
		go n.forward(i)
	}
	return n
}

// startNetwork starts a cluster whose packets take delay to get from one agent to another.
func startNetwork(t *testing.T, delay time.Duration, nodes []lab.NodeConfig, flags ...string) (*rig, *network) {
	t.Helper()
	n := newNetwork(t, len(nodes), delay)
	for i := range nodes {
		nodes[i].Host, nodes[i].Prefix = address(i), n.stations[i].enter()
	}
	return startRig(t, nodes, flags...), n
}

type packet struct {
	data []byte
	due  time.Time
}

func (n *network) forward(from int) {
	links := make([]chan packet, len(n.stations))
	for to := range links {
		links[to] = make(chan packet, 4096)
		defer close(links[to])
		go func() {
			for p := range links[to] {
				time.Sleep(time.Until(p.due))
				_, _ = n.stations[to].device.Write(p.data) // fails only once the test is over
			}
		}()
	}
	for buffer := make([]byte, 1<<16); ; {
		size, err := n.stations[from].device.Read(buffer)
		if err != nil {
			return
		}
		// An IPv4 header starts with its version, and ends with the destination.
		to, own := int(buffer[19])-1, len(links)-1
		switch {
		case buffer[0]>>4 != 4 || to < 0 || to > own:
		case from == own || to == own:
			links[to] <- packet{data: slices.Clone(buffer[:size])}
		case (*n.drops.Load())(from, to):
			n.dropped.Add(1)
		default:
			links[to] <- packet{slices.Clone(buffer[:size]), time.Now().Add(n.delay)}
		}
	}
}

// listen listens where every agent can always reach the test.
func (n *network) listen() (listener net.Listener, err error) {
	own := len(n.stations) - 1
	err = onOwnThread(func() (err error) {
		if err = unix.Setns(int(n.stations[own].namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = net.Listen("tcp", address(own)+":0")
		}
		return err
	})
	return listener, err
}

func (n *network) drop(rule func(from, to int) bool) { n.drops.Store(&rule) }

func (n *network) heal() { n.drop(func(int, int) bool { return false }) }

func (n *network) lose(share float64) { n.drop(func(int, int) bool { return rand.Float64() < share }) }

// cut drops what crosses between two groups of agents: one way, or both.
func (n *network) cut(senders, receivers []*lab.Node, bothWays bool) {
	among := func(nodes []*lab.Node, station int) bool {
		return slices.ContainsFunc(nodes, func(node *lab.Node) bool { return node.Host == address(station) })
	}
	n.drop(func(from, to int) bool {
		return among(senders, from) && among(receivers, to) || bothWays && among(senders, to) && among(receivers, from)
	})
}
