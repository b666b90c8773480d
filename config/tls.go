package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// KeyPair is a certificate and its private key, as PEM files.
type KeyPair struct {
	Cert Path `json:"cert"`
	Key  Path `json:"key"`
}

// Load reads the files.
func (k *KeyPair) Load() (*tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(string(k.Cert), string(k.Key))
	if err != nil {
		return nil, fmt.Errorf("cert %q and key %q: %w", k.Cert, k.Key, err)
	}
	return &cert, nil
}

// ClientTLS says whom Postern trusts, and what it shows, when it connects.
type ClientTLS struct {
	CA         Path `json:"ca" doc:"A PEM file of the authorities to trust. Default: the system's."`
	KeyPair    `json:",inline"`
	ServerName string `json:"server_name" doc:"The name that the certificate must have. Default: the host dialled."`
}

// Load reads the files.
func (t *ClientTLS) Load() (*tls.Config, error) {
	c := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		pem, err := os.ReadFile(string(t.CA))
		if err != nil {
			return nil, err
		}
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	if t.KeyPair != (KeyPair{}) {
		cert, err := t.KeyPair.Load()
		if err != nil {
			return nil, err
		}
		c.Certificates = []tls.Certificate{*cert}
	}
	return c, nil
}
