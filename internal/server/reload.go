package server

import (
	"crypto/tls"
	"fmt"
	"reflect"

	"github.com/postern/postern/config"
)

// Reload puts a new configuration in force, without dropping a connection. After an error the old one stays, whole.
func (s *Server) Reload(cfg *config.Config) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	old := s.Config.Load()
	for _, fixed := range []struct {
		key      string
		was, now any
	}{
		{"listen", old.Listen, cfg.Listen},
		{"tls (on or off)", old.TLS == nil, cfg.TLS == nil},
		{"admin.listen", old.Admin.Listen, cfg.Admin.Listen},
		{"data_dir", old.DataDir, cfg.DataDir},
		{"secrets", old.Secrets, cfg.Secrets},
		{"log", old.Log, cfg.Log},
		{"valkey", old.Valkey, cfg.Valkey},
		{"limits.headers", old.Limits.Headers, cfg.Limits.Headers},
		{"limits.identity_checks", old.Limits.IdentityChecks, cfg.Limits.IdentityChecks},
	} {
		if !reflect.DeepEqual(fixed.was, fixed.now) {
			return fmt.Errorf("%s has changed, which takes a restart", fixed.key)
		}
	}
	certificate, err := loadCertificate(cfg)
	if err != nil {
		return err
	}
	if err := s.Backend.Reconnect(cfg); err != nil {
		return err
	}
	s.certificate.Store(certificate)
	s.Config.Store(cfg)
	s.Backend.Nudge()
	return nil
}

// loadCertificate returns nil if the public listener is not to serve HTTPS.
func loadCertificate(cfg *config.Config) (*tls.Certificate, error) {
	if cfg.TLS == nil {
		return nil, nil
	}
	return cfg.TLS.Load()
}
