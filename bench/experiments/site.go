package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/thalweg-io/thalweg/integration/lab"
	"github.com/thalweg-io/thalweg/internal/client"
)

// usualPeriod is the kernel's own for a CPU quota.
const usualPeriod = 100 * time.Millisecond

// layout describes a cluster of equal nodes.
type layout struct {
	nodes          int
	cores          float64
	period         time.Duration // of the quota, if not the usual one
	domains        []string      // the nodes are dealt to them in turn
	rtt, bandwidth string
	// apart gives each node a processor of its own. The kernel would often put two that wake each other on one.
	apart bool
}

// site is a running cluster of capped agents. It holds one job at a time.
type site struct {
	*lab.Cluster
	layout layout
	trial  *trial
	// api is used in place of client commands, since starting a process would disturb the measurement.
	api *client.Client
}

// onSite starts a cluster for as long as use runs.
func (t *trial) onSite(ctx context.Context, l layout, use func(*site) error) error {
	dir, err := os.MkdirTemp(t.dir, "cluster-")
	if err != nil {
		return err
	}
	// With fewer expected, the agents of one domain could found a cluster before they hear of the others.
	config := lab.Config{Dir: dir, Expect: l.nodes, Flags: []string{"--rtt", l.rtt, "--bandwidth", l.bandwidth}}
	for i := range l.nodes {
		node := lab.NodeConfig{Name: fmt.Sprintf("n%02d", i+1)}
		if l.domains != nil {
			node.Flags = []string{"--domain", l.domains[i%len(l.domains)]}
		}
		if l.apart {
			node.Prefix = []string{"taskset", "--cpu-list", fmt.Sprint(i)}
		}
		if node.Quota, err = lab.NewQuota(t.cgroups, l.cores, cmp.Or(l.period, usualPeriod)); err != nil {
			return err
		}
		defer func() {
			if err := node.Quota.Remove(); err != nil {
				log.Print(err)
			}
		}()
		config.Nodes = append(config.Nodes, node)
	}
	s := &site{layout: l, trial: t}
	if s.Cluster, err = lab.Start(ctx, config); err != nil {
		return err
	}
	defer s.Close()
	var addresses []string
	for _, node := range s.Nodes {
		addresses = append(addresses, node.API)
	}
	if s.api, err = client.New(strings.Join(addresses, ","), s.Token); err != nil {
		return err
	}
	return use(s)
}

// awaitCalm waits until the leader has measured every node and the way between every two domains, and no longer sees
// the load of starting up or of an earlier job. Each policy then plans on the same facts.
func (s *site) awaitCalm(ctx context.Context) error {
	const calm = 0.4
	return lab.Await(ctx, "the nodes to be measured and calm", func(ctx context.Context) error {
		nodes, err := s.api.Nodes(ctx)
		if err != nil {
			return err
		}
		timed := map[[2]string]bool{}
		for _, node := range nodes {
			// The leader is busy answering this very question.
			if node.Memory == 0 || node.CPU > calm && !node.Leader {
				return fmt.Errorf("%s is unmeasured, or %.0f%% busy", node.Name, 100*node.CPU)
			}
			for _, link := range node.Links {
				i := slices.IndexFunc(nodes, func(n client.Node) bool { return n.Name == link.To })
				if i >= 0 && link.RoundTripMS > 0 && nodes[i].Domain != node.Domain {
					timed[[2]string{node.Domain, nodes[i].Domain}] = true
				}
			}
		}
		if domains := len(s.layout.domains); len(timed) < domains*(domains-1) {
			return errors.New("some round trips are unknown")
		}
		return nil
	})
}
