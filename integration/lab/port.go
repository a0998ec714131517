package lab

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// Port is a number that is free for TCP and UDP, and that no other lab on this machine takes until Release.
type Port struct {
	Number int
	claim  net.PacketConn
}

// ReservePort picks an even port below the kernel's ephemeral range, so that no outgoing connection takes it while
// its agent restarts. Labs in other processes keep off it because this one holds the odd UDP port above it.
func ReservePort() (Port, error) {
	var err error
	for range 200 {
		port := Port{Number: 12000 + 2*rand.IntN(10000)}
		if port.claim, err = net.ListenPacket("udp", loopback(port.Number+1)); err != nil {
			continue
		}
		if err = tryPort(port.Number); err == nil {
			return port, nil
		}
		port.Release()
	}
	return Port{}, fmt.Errorf("no free port: %w", err)
}

// Release gives the port up.
func (p Port) Release() { p.claim.Close() }

func tryPort(number int) error {
	tcp, err := net.Listen("tcp", loopback(number))
	if err != nil {
		return err
	}
	udp, err := net.ListenPacket("udp", loopback(number))
	if err != nil {
		return errors.Join(err, tcp.Close())
	}
	return errors.Join(tcp.Close(), udp.Close())
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
