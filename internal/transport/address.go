package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/hashicorp/go-sockaddr"
)

// bind opens the same port for TCP and UDP.
func bind(address string) (net.Listener, *net.UDPConn, error) {
	want, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	for tries := 1; ; tries++ {
		tcp, err := net.ListenTCP("tcp", want)
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: want.IP, Zone: want.Zone, Port: tcp.Addr().(*net.TCPAddr).Port})
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		if want.Port != 0 || tries == 10 { // a port that the kernel picked for TCP may be taken for UDP
			return nil, nil, err
		}
	}
}

// advertised returns the address to give to peers. It is an IP address because gossip carries nothing else.
func advertised(advertise string, bound *net.TCPAddr) (*net.TCPAddr, error) {
	if _, _, err := net.SplitHostPort(advertise); err != nil {
		advertise = net.JoinHostPort(strings.Trim(advertise, "[]"), "0")
	}
	addr, err := net.ResolveTCPAddr("tcp", advertise)
	if err != nil {
		return nil, fmt.Errorf("--advertise: %w", err)
	}
	addr.Port = cmp.Or(addr.Port, bound.Port)
	if addr.IP == nil || addr.IP.IsUnspecified() {
		addr.IP = bound.IP
	}
	if addr.IP.IsUnspecified() {
		private, err := sockaddr.GetPrivateIP()
		if addr.IP = net.ParseIP(private); err != nil || addr.IP == nil {
			return nil, errors.New("this host has no private address to give to its peers; name one with --advertise")
		}
	}
	return addr, nil
}
