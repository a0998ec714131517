package agent

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"

	"golang.org/x/net/netutil"

	"github.com/thalweg-io/thalweg/internal/transport"
)

// maxAPIConnections keeps slow clients from using up the agent's descriptors. More wait in the kernel's backlog.
const maxAPIConnections = 4096

// listenAPI opens the API's port, which speaks plain HTTP only on loopback, and returns the URL to reach it at.
func listenAPI(c Config, meshAddr string, keys *transport.Ring, connections int) (_ net.Listener, url string, err error) {
	listener, err := net.Listen("tcp", c.API)
	if err != nil {
		return nil, "", fmt.Errorf("the API's port (--api %s): %w", c.API, err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	listener = netutil.LimitListener(listener, connections)
	if bound.IP.IsLoopback() && c.TLSCert == "" && c.TLSKey == "" {
		return listener, "http://" + bound.String(), nil
	}
	settings, err := serverTLS(c, keys)
	if err != nil {
		listener.Close()
		return nil, "", err
	}
	host := bound.IP.String()
	if bound.IP.IsUnspecified() {
		host, _, _ = net.SplitHostPort(meshAddr)
	}
	return tls.NewListener(listener, settings), "https://" + net.JoinHostPort(host, strconv.Itoa(bound.Port)), nil
}

func serverTLS(c Config, keys *transport.Ring) (*tls.Config, error) {
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return nil, errors.New("give both --tls-cert and --tls-key, or neither")
	}
	if c.TLSCert == "" {
		return keys.ServerTLS(), nil
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}}, nil
}
