package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/config"
	"github.com/postern/postern/internal/store"
)

// Token returns the token that the API asks for: admin.token, or else one derived from the first secret.
func Token(cfg *config.Config) (string, error) {
	if cfg.Admin.Token != "" {
		return cfg.Admin.Token, nil
	}
	secrets, err := store.Secrets(cfg, false)
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(store.Derive(secrets[0], "admin token")), nil
}

// ConsoleLink returns an address that opens the console signed in. The token is in the fragment, which browsers do not send.
func ConsoleLink(base, token string) string {
	return strings.TrimSuffix(base, "/") + "/#" + url.Values{"token": {token}}.Encode()
}

func (a *Admin) authorize(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		c.Response().Header().Set("Cache-Control", "no-store")
		token, err := Token(a.Config.Load())
		if err != nil {
			a.Telemetry.Log.Error("the operator's token cannot be derived, so nobody is let in", "error", err)
		}
		scheme, given, _ := strings.Cut(c.Request().Header.Get("Authorization"), " ")
		want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(given))
		if err != nil || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
			c.Response().Header().Set("WWW-Authenticate", "Bearer")
			return &Error{Status: http.StatusUnauthorized, Detail: "the token is missing or wrong: `postern token` prints it"}
		}
		return next(c)
	}
}
