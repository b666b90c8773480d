package admin

import (
	"embed"
	"io/fs"
	"net/http"

	"github.com/labstack/echo/v4"
)

// console is the page. It holds no data, so it needs no token. The source of its script is in client/console.
//
//go:embed console
var console embed.FS

// policy lets the page load its own files and call its own API. Trusted Types forbid it to make markup from a string.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (a *Admin) routeConsole() {
	files, _ := fs.Sub(console, "console") // it is embedded
	names, _ := fs.Glob(files, "*")
	for _, name := range append(names, "") {
		a.echo.GET("/"+name, echo.WrapHandler(http.FileServerFS(files)))
	}
	a.echo.Use(func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			header := c.Response().Header()
			header.Set("Content-Security-Policy", policy)
			header.Set("X-Content-Type-Options", "nosniff")
			header.Set("Referrer-Policy", "no-referrer")
			return next(c)
		}
	})
}
