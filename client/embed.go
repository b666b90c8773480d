// Package client holds the browser client, which is written in TypeScript.
// Its bundle is committed, so that building Postern needs no Node.
package client

import _ "embed"

// Bundle is the client as one ES module. The proxy serves it at /_postern/client.js.
//
//go:embed dist/client.js
var Bundle []byte
