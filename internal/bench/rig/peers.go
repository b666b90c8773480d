package rig

import (
	"errors"
	"net"
	"path/filepath"

	"github.com/postern/postern/internal/bench/load"
)

// node starts one of the Node peers.
func (r *Rig) node(script string, env ...string) *Process {
	port := freePort()
	_, backend, _ := net.SplitHostPort(r.BackendAddr)
	return r.start(address(port), append(env, "PORT="+port, "BACKEND_PORT="+backend), "node", filepath.Join(r.paths.Peers, script))
}

// GroupMQ starts a queue for each room on Valkey, and returns where it takes posts.
func (r *Rig) GroupMQ() string { return r.node("groupmq.js", "VALKEY="+r.Valkey().Addr).Addr }

// JetStream starts a queue on NATS that syncs every write, and returns where it takes posts.
func (r *Rig) JetStream() string {
	nats, proxy := address(freePort()), address(freePort())
	r.start(nats, nil, "nats-server", "-c", r.file("nats.conf", "listen: %s\njetstream {store_dir: %q, sync_interval: always}\n", nats, r.folder()))
	r.start(proxy, nil, "jetstream", "-listen", proxy, "-nats", "nats://"+nats, "-upstream", "http://"+r.BackendAddr)
	return proxy
}

// RestatePath is where Restate takes a post whose sender waits for the reply.
const RestatePath = "/Room/{room}/post"

// Restate starts a virtual object for each room, and returns where it takes posts.
func (r *Rig) Restate() string {
	// The package's launcher would put a Node process beside the server.
	programs, _ := filepath.Glob(filepath.Join(r.paths.Peers, "node_modules/@restatedev/restate-server-*/bin/restate-server"))
	if len(programs) == 0 {
		r.Check(errors.New("restate-server is not installed in " + r.paths.Peers))
	}
	service, ingress, admin, node := r.node("restate.js"), address(freePort()), address(freePort()), address(freePort())
	server := r.start(admin, []string{
		"DO_NOT_TRACK=1", "RESTATE_DISABLE_TELEMETRY=true", "RESTATE_LOG_FILTER=error", "RESTATE_ADMIN__DISABLE_WEB_UI=true",
		"RESTATE_INGRESS__BIND_ADDRESS=" + ingress, "RESTATE_ADMIN__BIND_ADDRESS=" + admin,
	}, programs[0], "--base-dir", r.folder(), "--listen-mode", "tcp",
		"--bind-address", node, "--advertised-address", "http://"+node, "--default-num-partitions", "2")
	server.await(func() error {
		_, err := load.Call("http://"+admin+"/deployments", "", []byte(`{"uri":"http://`+service.Addr+`"}`))
		return err
	})
	return ingress
}

const centrifugoConfig = `
http_server: {address: 127.0.0.1, port: %s}
usage_stats: {disabled: true}
log: {level: error}
http_api: {insecure: true}
client: {insecure: true}
uni_websocket: {enabled: true}
engine: {type: redis, redis: {address: %q}}
channel: {without_namespace: {history_size: 10000, history_ttl: 168h, presence: true}}
`

// Centrifugo starts a server that keeps as much history as Postern does.
func (r *Rig) Centrifugo(v *Valkey) *Process {
	port := freePort()
	return r.start(address(port), nil, "centrifugo", "-c", r.file("centrifugo.yaml", centrifugoConfig, port, v.Addr))
}

const nginxConfig = `
daemon off; worker_processes auto; pid pid; error_log stderr;
events { worker_connections 8192; }
http {
  access_log off; keepalive_requests 10000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  upstream chat { server %s; keepalive 512; keepalive_requests 10000000; }
  server {
    listen %s reuseport;
    location / { proxy_pass http://chat; proxy_http_version 1.1; proxy_set_header Connection ""; }
  }
}
`

// Nginx starts a plain reverse proxy, and returns its address.
func (r *Rig) Nginx() string {
	addr := address(freePort())
	config := r.file("nginx.conf", nginxConfig, r.BackendAddr, addr)
	return r.start(addr, nil, "nginx", "-e", "stderr", "-p", filepath.Dir(config), "-c", config).Addr
}
