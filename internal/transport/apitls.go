package transport

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"strconv"
)

// ServerTLS returns the TLS settings of an API that was given no certificate. Its key is derived from the cluster
// key, so every agent presents the one that tokens pin.
func (k Key) ServerTLS() (*tls.Config, error) {
	certificate, err := selfSigned(k.apiKey(), pkix.Name{CommonName: "thalweg"})
	if err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}}, nil
}

// ServerTLS is Key.ServerTLS for whichever accepted key made the caller's token, or else for the one in use.
func (r *Ring) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		GetConfigForClient: func(caller *tls.ClientHelloInfo) (*tls.Config, error) { return r.offeredKey(caller).api() },
	}
}

// ClientTLS returns the TLS settings for calling the API at host (a name or an IP address, without a port). The
// server must hold the key that the token pins, or else a certificate for host that the system trusts.
func ClientTLS(tokenText, host string) (*tls.Config, error) {
	t, err := parseToken(tokenText)
	if err != nil {
		return nil, err
	}
	verify := func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		if public, ok := leaf.PublicKey.(*ecdsa.PublicKey); ok && bytes.Equal(pinOf(public), t.pin()) {
			return nil
		}
		options := x509.VerifyOptions{Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(options)
		if err == nil {
			err = leaf.VerifyHostname(host)
		}
		if err != nil {
			return fmt.Errorf("%s is not of this token's cluster, or the token's key has been removed, and its "+
				"certificate is not trusted: %w", host, err)
		}
		return nil
	}
	// InsecureSkipVerify only turns off the built-in check, which verify replaces.
	return &tls.Config{
		MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, VerifyConnection: verify,
		NextProtos: []string{"http/1.1", keyProtocol + t.keyID()},
	}, nil
}

// apiKey is on P-256 because browsers do not accept Ed25519 certificates.
func (k Key) apiKey() *ecdsa.PrivateKey {
	for try := 0; ; try++ { // about one value in four billion is not a valid scalar
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), k.derive("api "+strconv.Itoa(try))); err == nil {
			return key
		}
	}
}

func (k Key) apiPin() []byte { return pinOf(&k.apiKey().PublicKey) }

// pinOf returns the SHA-256 of the key's SubjectPublicKeyInfo, or nil, which matches no pin, if it has none.
func pinOf(public *ecdsa.PublicKey) []byte {
	encoded, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil
	}
	pin := sha256.Sum256(encoded)
	return pin[:]
}
