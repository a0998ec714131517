package transport

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// protocolVersion covers everything that agents say to each other.
const protocolVersion = 1

// The reasons for which a peer is refused.
var (
	ErrWrongKey     = errors.New("the peer has a different cluster key; give every agent the same --key-file")
	ErrWrongVersion = errors.New("the peer speaks another version of the mesh protocol")
)

// hello is what the two ends of a connection tell each other. It travels as the subject of each one's certificate,
// and the service as the ALPN name, so it is encrypted and costs no round trip beyond the TLS handshake's one.
type hello struct {
	name, domain string
	version      int
}

func (h hello) subject() pkix.Name {
	return pkix.Name{CommonName: h.name, Locality: []string{h.domain}, SerialNumber: strconv.Itoa(h.version)}
}

func helloOf(state tls.ConnectionState) hello {
	subject := state.PeerCertificates[0].Subject
	version, _ := strconv.Atoi(subject.SerialNumber) // 0, which is no version, if it is not a number
	return hello{name: subject.CommonName, domain: strings.Join(subject.Locality, ""), version: version}
}

// meshTLS returns settings for both ends. Every agent derives the same signing key and accepts only a peer that
// proves it holds that key too, so there is no authority, chain or validity period to check.
func meshTLS(key Key, self hello) (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(key.derive("mesh"))
	public := private.Public().(ed25519.PublicKey)
	certificate, err := selfSigned(private, self.subject())
	if err != nil {
		return nil, fmt.Errorf("node %q in domain %q: %w", self.name, self.domain, err)
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{certificate},
		NextProtos:                  serviceNames[:],
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection replaces the built-in check
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongKey
			}
			if peer := helloOf(state); peer.version != self.version {
				return fmt.Errorf("%w: %s has %d and this agent %d; run the same release on both",
					ErrWrongVersion, peer.name, peer.version, self.version)
			}
			return nil
		},
	}, nil
}

func selfSigned(key crypto.Signer, subject pkix.Name) (tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:     subject,
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // RFC 5280's "no expiry"
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}
