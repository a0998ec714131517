// Package broker holds what the connectors of message brokers share: their TLS keys, the form in which a sink keeps
// its messages, and the queue that sends them at least once.
package broker

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/thalweg-io/thalweg/internal/job"
)

// TLS is the key tls: true, false, or a mapping. The server's certificate is always checked.
type TLS struct {
	CA         string `key:"ca" doc:"The certificates to trust, as PEM text; the system's if absent."`
	Cert       string `key:"cert" doc:"The client's certificate, as PEM text."`
	Key        string `key:"key" doc:"The client's private key, as PEM text." secret:"true"`
	ServerName string `key:"server_name" doc:"The name that the server's certificate must have; its address if absent."`

	off bool
}

// UnmarshalText reads true or false.
func (t *TLS) UnmarshalText(text []byte) error {
	if t.off = string(text) == "false"; !t.off && string(text) != "true" {
		return &job.KeyError{Cause: "it is neither true, false nor a mapping", Fix: "write true, or {ca: {secret: NAME}}"}
	}
	return nil
}

// Config is nil if TLS is absent or off.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil || t.off {
		return nil, nil
	}
	const fix = "give the PEM text itself, as with {secret: NAME}, and not a file's name"
	config := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(t.CA)) {
			return nil, errors.New("tls.ca holds no certificate; " + fix)
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key are not a pair (%w); %s", err, fix)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
