package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/internal/testbed"
)

// holdPosts makes the backend keep each post waiting until release is called.
func (w *world) holdPosts() (release func()) {
	gate := make(chan struct{})
	w.chat.OnPost(func(p chat.Post) chat.Fault {
		if strings.HasPrefix(p.Text, "held") {
			return chat.Fault{Block: gate}
		}
		return chat.Fault{}
	})
	return func() { close(gate) }
}

func (r *reply) expectDirect(status int) {
	r.t.Helper()
	equal(r.t, "the id of a post that should go direct", r.expect(status).id(), "")
}

func TestShadowModeChangesNothingAndReportsWhatItSaw(t *testing.T) {
	t.Parallel()
	w := start(t, "mode: shadow", "limits: {body: 100, key: 8}")
	w.chat.SetMembers("ops", "ana")
	ana, long := w.as("ana"), strings.Repeat("x", 50_000)
	for _, r := range []*reply{
		ana.post("ops", "twice", key("1")), ana.post("ops", "twice", key("1")), ana.post("ops", "keyless", async),
		ana.post("ops", long), ana.post("ops", "long key", key("123456789")),
	} {
		r.expectDirect(http.StatusCreated)
	}
	ana.post("ops", "from afar", header("Cookie", "session=1"), header("Origin", otherOrigin)).expectDirect(http.StatusCreated)
	w.withToken("wrong").post("ops", "x").expectDirect(http.StatusUnauthorized)
	w.awaitTexts("ops", "twice", "twice", "keyless", long, "long key", "from afar")
	equal(t, "ana's rows", ana.inbox("").Rows, nil)

	report, err := w.check(sampleless, "mode: shadow", fmt.Sprintf("admin: {listen: %q}", strings.TrimPrefix(w.adminURL, "http://")))
	expectLines(t, report, `FAIL  shadow   post: 7 posts, 2 with a key; would refuse 1 as "body_too_large", 1 as "key_too_long", 1 as "origin_not_allowed", 1 as "unauthorized"`)
	equal(t, "check fails", err != nil, true)
	expectLines(t, w.logs(), "has 9 bytes, and the limit is 8")
}

func TestOnlyTheRoomsInTheRolloutAreQueued(t *testing.T) {
	t.Parallel()
	w := start(t, "rollout: {rooms: [ops]}")
	ana := w.as("ana")
	equal(t, "a listed room", ana.post("ops", "x").state(), "delivered")
	ana.post("other", "x").expectDirect(http.StatusCreated)

	half := w.config("rollout: {percent: 50}")
	must(t, w.server.Reload(half))
	queued := 0
	for i := range 20 {
		room := fmt.Sprint("room", i)
		isQueued := ana.post(room, "x").expect(http.StatusCreated).id() != ""
		if equal(t, room+" is queued", isQueued, half.Rollout.Includes(room)); isQueued {
			queued++
		}
	}
	equal(t, "some rooms went each way", queued > 0 && queued < 20, true)
}

func TestARoomGoesDirectOnlyOnceItsQueueIsEmpty(t *testing.T) {
	t.Parallel()
	for _, layer := range []string{"mode: bypass", "mode: shadow", "rollout: {percent: 0}"} {
		t.Run(layer, func(t *testing.T) {
			t.Parallel()
			w := start(t)
			ana, release := w.as("ana"), w.holdPosts()
			ana.enqueue("ops", "held: Divert to LIS", key("1"))
			must(t, w.server.Reload(w.config(layer)))
			ana.post("idle", "x").expectDirect(http.StatusCreated)
			cancel := ana.enqueue("ops", "Cancel that")
			release()
			ana.awaitState(cancel, "delivered")

			ana.post("ops", "direct", key("2")).expectDirect(http.StatusCreated)
			repeat := ana.post("ops", "held: Divert to LIS", key("1")).expect(http.StatusCreated)
			equal(t, "the repeat is replayed", repeat.header.Get("Idempotent-Replayed"), "true")
			w.awaitTexts("ops", "held: Divert to LIS", "Cancel that", "direct")
		})
	}
}

func TestBypassKeepsOrderWhileValkeyLacksAReplica(t *testing.T) {
	t.Parallel()
	w := newWorldOn(t, testbed.ValkeyWith(t, testbed.ValkeyOptions{Replicas: 1}), "valkey: {min_replicas: 1}")
	ana, release := w.addReplica().as("ana"), w.holdPosts()
	defer release()
	ana.enqueue("ops", "held: Divert to LIS")
	w.valkey.Nodes[1].Kill()
	w.awaitMetric(0, "postern_valkey_up")
	must(t, w.server.Reload(w.config("mode: bypass")))
	ana.post("idle", "x").expectDirect(http.StatusCreated)
	ana.post("ops", "Cancel that").expectProblem(http.StatusServiceUnavailable, "store_unavailable")
	must(t, w.valkey.Start(t.Context())) // or the shutdown would wait to record the attempt
}

func TestBypassWorksWithValkeyDown(t *testing.T) {
	t.Parallel()
	w := start(t)
	w.valkey.Kill()
	must(t, w.server.Reload(w.config("mode: bypass")))
	w.as("ana").post("ops", "after a reload", key("2")).expectDirect(http.StatusCreated)

	w.stop()
	must(t, w.launch("mode: bypass"))
	w.as("ana").post("ops", "after a start", key("3")).expectDirect(http.StatusCreated)
	w.awaitTexts("ops", "after a reload", "after a start")
}

func TestSIGHUPReloadsAGoodFileAndExplainsABadOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "limits: {key: 4}")
	postern := w.addProcess("")
	w.chat.SetMembers("ops", "ana")
	ana := postern.as("ana")
	socket := ana.live()
	hangUp := func(layer, logged string) {
		t.Helper()
		must(t, postern.process.Configure(w.yaml(layer)))
		postern.process.Signal(syscall.SIGHUP)
		eventually(t, "the log says "+logged, func() bool { return strings.Contains(postern.logs(), logged) })
	}
	hangUp("limits: {key: 40, bodi: 1}", `did you mean \"body\"`)
	hangUp("limits: {key: 40, headers: 1MB}", "limits.headers has changed, which takes a restart")
	ana.post("ops", "x", key("12345")).expectProblem(http.StatusBadRequest, "key_too_long")

	hangUp("limits: {key: 40}", "msg=reloaded")
	ana.post("ops", "x", key("12345")).expect(http.StatusCreated)
	socket.await(ana.awaitRows(1)[0].Cursor)
}

func TestQueuedPostsOutliveTheirRoute(t *testing.T) {
	t.Parallel()
	w := start(t, "routes: null", `routes: [{name: old, match: "POST /api/rooms/{room}/messages", room: "path:room", event_id: "json:id", when_unsure: report}]`)
	ana, release := w.as("ana"), w.holdPosts()
	ana.enqueue("ops", "held")
	last := ana.enqueue("ops", "behind it")
	must(t, w.server.Reload(w.config("routes: null", `routes: [{name: new, match: "POST /v2/{room}", room: "path:room", when_unsure: report}]`)))
	release()
	equal(t, "the event id, read by the old route's rules", ana.awaitState(last, "delivered").EventID, "m2")
	w.awaitTexts("ops", "held", "behind it")
}

func TestTLSOnBothSidesWithAPrivateAuthorityAndAClientCertificate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Seen-Scheme", r.Header.Get("X-Forwarded-Proto"))
		w.chat.ServeHTTP(rw, r)
	}))
	backend.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	backend.StartTLS()
	t.Cleanup(backend.Close)
	key, err := x509.MarshalPKCS8PrivateKey(backend.TLS.Certificates[0].PrivateKey)
	must(t, err)
	r := w.idleReplica()
	for name, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: backend.Certificate().Raw}, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		must(t, os.WriteFile(filepath.Join(r.dir, name), pem.EncodeToMemory(block), 0o600))
	}
	layer := func(upstreamTLS string) string {
		return fmt.Sprintf("tls: {cert: cert.pem, key: key.pem}\nupstream: {url: %q, tls: {%s}}", backend.URL, upstreamTLS)
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: backend.Client().Transport.(*http.Transport).TLSClientConfig.Clone(), ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	try := func(method, path string) string {
		request, _ := http.NewRequest(method, "https://"+r.server.Addr()+path, strings.NewReader(map[string]string{"POST": `{"text":"x"}`}[method]))
		request.Header.Set("Authorization", "Bearer "+chat.Token("ana"))
		response, err := client.Do(request)
		must(t, err)
		defer response.Body.Close()
		return fmt.Sprint(response.Proto, " ", response.StatusCode, " ", response.Header.Get("Seen-Scheme"))
	}
	r.run(layer("cert: cert.pem, key: key.pem"))
	equal(t, "with an unknown authority", try("GET", "/api/me"), "HTTP/2.0 502 ")
	must(t, r.server.Reload(r.config(layer("ca: cert.pem"))))
	equal(t, "with no client certificate", try("GET", "/api/me"), "HTTP/2.0 502 ")
	must(t, r.server.Reload(r.config(layer("ca: cert.pem, cert: cert.pem, key: key.pem"))))
	equal(t, "a read", try("GET", "/api/me"), "HTTP/2.0 200 https")
	equal(t, "a write that passes through", try("POST", "/other"), "HTTP/2.0 404 https")
	equal(t, "a post", try("POST", "/api/rooms/ops/messages"), "HTTP/2.0 201 https")

	renewed, signer := *backend.Certificate(), backend.TLS.Certificates[0].PrivateKey
	renewed.SerialNumber = big.NewInt(2)
	der, err := x509.CreateCertificate(rand.Reader, &renewed, &renewed, renewed.PublicKey, signer)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(r.dir, "cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, r.server.Reload(r.config(layer("ca: cert.pem"))))
	conn, err := tls.Dial("tcp", r.server.Addr(), &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	defer conn.Close()
	equal(t, "the serial number after a renewal", conn.ConnectionState().PeerCertificates[0].SerialNumber.Int64(), 2)
}
