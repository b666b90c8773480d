// Package real tests the built Postern with other people's servers and clients, none of them changed:
// Dendrite, ntfy, mautrix, matrix-js-sdk and @mattermost/client. `make test-real` installs them and runs it.
package real
