package transport

import (
	"cmp"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ProtocolVersion covers everything that agents say to each other.
const ProtocolVersion = 1

// The reasons for which a peer is refused.
var (
	ErrWrongKey = errors.New("the peer accepts no cluster key of this agent's; give every agent the same --key-file, " +
		"which for one that was down during a rotation must be the key now in use")
	ErrWrongVersion = errors.New("the peer speaks another version of the mesh protocol")
)

// keyProtocol, followed by a key's id, is an ALPN name that is never chosen. It says that the caller has that key.
const keyProtocol = "thalweg-key/"

// hello is what the two ends of a connection tell each other. It travels as the subject of each one's certificate,
// and the service as the ALPN name, so it is encrypted and costs no round trip beyond the TLS handshake's one.
type hello struct {
	name, domain, addr, release string
	version                     int
	// boot tells a node from another of its name.
	boot string
}

func (h hello) subject() pkix.Name {
	return pkix.Name{
		CommonName: h.name, Locality: []string{h.domain}, SerialNumber: strconv.Itoa(h.version),
		StreetAddress: []string{h.addr}, Organization: []string{h.release}, OrganizationalUnit: []string{h.boot},
	}
}

func helloOf(state tls.ConnectionState) hello {
	subject := state.PeerCertificates[0].Subject
	version, _ := strconv.Atoi(subject.SerialNumber) // 0, which is no version, if it is not a number
	return hello{
		name: subject.CommonName, domain: strings.Join(subject.Locality, ""), version: version,
		addr: strings.Join(subject.StreetAddress, ""), release: strings.Join(subject.Organization, ""),
		boot: strings.Join(subject.OrganizationalUnit, ""),
	}
}

// checkVersion comes after the handshake, so that both ends have heard the other's version, and can name it.
func (h hello) checkVersion(peer hello) error {
	if peer.version == h.version {
		return nil
	}
	return fmt.Errorf("%w: %s has version %d (release %s) and this agent version %d (release %s); run the same release on both",
		ErrWrongVersion, peer.name, peer.version, cmp.Or(peer.release, "unknown"), h.version, cmp.Or(h.release, "unknown"))
}

// signerOf returns the accepted key that a peer has proved it holds, or nil. Every agent derives the same signing key
// from a cluster key, so there is no authority, chain or validity period to check.
func (r *Ring) signerOf(state tls.ConnectionState) *ringKey {
	for _, key := range r.accepted() {
		if len(state.PeerCertificates) > 0 && key.signer.Public().(ed25519.PublicKey).Equal(state.PeerCertificates[0].PublicKey) {
			return key
		}
	}
	return nil
}

// offeredKey is the first of the accepted keys that a caller says it has, or else the one in use.
func (r *Ring) offeredKey(caller *tls.ClientHelloInfo) *ringKey {
	keys := r.accepted()
	at := slices.IndexFunc(keys, func(key *ringKey) bool { return slices.Contains(caller.SupportedProtos, keyProtocol+key.id) })
	return keys[max(at, 0)]
}

func (m *Mesh) certificate(key *ringKey) (*tls.Certificate, error) {
	if made, found := m.certificates.Load(key.id); found {
		return made.(*tls.Certificate), nil
	}
	certificate, err := selfSigned(key.signer, m.self.subject())
	if err != nil {
		return nil, fmt.Errorf("node %q in domain %q: %w", m.self.name, m.self.domain, err)
	}
	m.certificates.Store(key.id, &certificate)
	return &certificate, nil
}

// serverTLS answers with a key that the caller has too.
func (m *Mesh) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		NextProtos:                  serviceNames[:],
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true, // VerifyConnection replaces the built-in check
		GetCertificate: func(caller *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return m.certificate(m.ring.offeredKey(caller))
		},
		VerifyConnection: func(state tls.ConnectionState) error {
			if m.ring.signerOf(state) == nil {
				return ErrWrongKey
			}
			return nil
		},
	}
}

// clientTLS offers every accepted key, and proves the one that the callee has proved. It serves one connection.
func (m *Mesh) clientTLS(s Service) *tls.Config {
	config := m.tls.Clone()
	config.NextProtos, config.ServerName = []string{s.String()}, m.clusterName(s)
	for _, key := range m.ring.accepted() {
		config.NextProtos = append(config.NextProtos, keyProtocol+key.id)
	}
	var shared *ringKey
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if shared = m.ring.signerOf(state); shared == nil {
			return ErrWrongKey
		}
		return nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return m.certificate(shared) }
	return config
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
