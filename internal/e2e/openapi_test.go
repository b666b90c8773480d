package e2e

import (
	"maps"
	"mime"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/chat"
	"github.com/postern/postern/proxy"
)

// A contract is docs/openapi.yaml, made strict: a reply may have no field that it does not list.
type contract struct {
	t        *testing.T
	document map[string]any
	compiler *jsonschema.Compiler
	unseen   map[string]bool // "METHOD path status"
}

func loadContract(t *testing.T) *contract {
	t.Helper()
	c := &contract{t: t, compiler: jsonschema.NewCompiler(), unseen: map[string]bool{}}
	text, err := os.ReadFile("../../docs/openapi.yaml")
	must(t, err)
	must(t, yaml.Unmarshal(text, &c.document))
	for name := range c.at("components", "schemas") {
		c.at("components", "schemas", name)["additionalProperties"] = false
	}
	c.compiler.AssertFormat()
	must(t, c.compiler.AddResource("urn:openapi", c.document))
	for path := range c.at("paths") {
		for method := range c.at("paths", path) {
			for status := range c.at("paths", path, method, "responses") {
				c.unseen[strings.ToUpper(method)+" "+path+" "+status] = true
			}
		}
	}
	return c
}

// at returns the mapping at a path, following references, or nil.
func (c *contract) at(path ...string) map[string]any {
	node := c.document
	for _, name := range path {
		node, _ = node[name].(map[string]any)
		if ref, ok := node["$ref"].(string); ok && name != "schema" {
			node = c.at(strings.Split(ref, "/")[1:]...)
		}
	}
	return node
}

func (c *contract) validate(ref, body string) {
	c.t.Helper()
	schema, err := c.compiler.Compile("urn:openapi" + ref)
	must(c.t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	must(c.t, err)
	must(c.t, schema.Validate(value))
}

// check holds a reply to what the contract says of its operation.
func (c *contract) check(method, path string, r *reply) *reply {
	c.t.Helper()
	responses, status := []string{"paths", path, strings.ToLower(method), "responses"}, strconv.Itoa(r.status)
	if c.at(responses...)[status] == nil {
		status = "default"
	}
	delete(c.unseen, method+" "+path+" "+status)
	response := append(responses, status) //nolint:gocritic // responses is not used again
	for name := range c.at(append(response, "headers")...) {
		if r.header.Get(name) == "" {
			c.t.Errorf("%s %s has no %s", method, path, name)
		}
	}
	media, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	if c.at(response...) == nil || r.body != "" && c.at(append(response, "content", media)...) == nil {
		c.t.Fatalf("%s %s gave %d in %q, which is not described: %.200s", method, path, r.status, media, r.body)
	}
	if ref, ok := c.at(append(response, "content", media, "schema")...)["$ref"].(string); ok {
		c.validate(ref, r.body)
	}
	return r
}

func TestOpenAPIDescribesEveryCallAndEveryReply(t *testing.T) {
	t.Parallel()
	c := loadContract(t)
	w := start(t, `inbox: {preview: News, expand: {request: "GET /api/rooms/{room}/messages/{event_id}"}}`)
	w.chat.SetMembers("ops", "alice")
	served, described := map[string]bool{}, map[string]bool{}
	for _, route := range proxy.New(w.server.Parts).Routes() {
		if route.Method != echo.RouteNotFound {
			served[route.Method+" "+strings.ReplaceAll(route.Path, ":id", "{id}")] = true
		}
	}
	for response := range c.unseen {
		described[response[:strings.LastIndexByte(response, ' ')]] = true
	}
	equal(t, "the calls", described, served)

	alice := w.as("alice")
	delivered := alice.post("ops", "kept", key("k")).expect(201).id()
	alice.post("ops", "deleted").expect(201)
	alice.do("DELETE", "/api/rooms/ops/messages/m2", "").expect(204)
	w.treatPosts(chat.Fault{Status: 400})
	failed := alice.post("ops", "failed").expect(400).id()
	w.treatPosts(chat.Fault{Drop: true})
	c.validate("#/components/schemas/Problem", alice.post("ops", "unknown").expect(502).body)
	cursor := alice.awaitRows(4)[0].Cursor
	call := func(u *user, method, path, id, query, body string) *reply {
		t.Helper()
		return c.check(method, path, u.do(method, strings.ReplaceAll(path, "{id}", id)+query, body))
	}

	call(alice, "GET", api+"/inbox", "", "?expand=true", "")
	call(alice, "GET", api+"/inbox", "", "?after=x", "")
	call(alice, "POST", api+"/inbox/ack", "", "", `{"device":"d","cursor":"`+cursor+`"}`)
	call(alice, "POST", api+"/inbox/ack", "", "", `{}`)
	call(alice, "POST", api+"/live/ticket", "", "", "")
	call(alice, "GET", api+"/live", "", "", "")
	call(w.caller(), "GET", "/_postern/client.js", "", "", "")
	_, upgrade := alice.dial(api + "/live")
	c.check("GET", api+"/live", upgrade)
	hint, _ := alice.live().read()
	c.validate("#/components/schemas/Hint", hint)
	for _, id := range []string{delivered, failed, "none"} {
		call(alice, "GET", api+"/messages/{id}", id, "", "")
		call(alice, "DELETE", api+"/messages/{id}", id, "", "")
		call(alice, "POST", api+"/messages/{id}/retry", id, "", "")
	}
	w.stopBackend()
	c.validate("#/components/schemas/Receipt", alice.post("ops", "queued", async).expect(202).body)
	for operation := range served {
		method, path, _ := strings.Cut(operation, " ")
		call(w.as("stranger"), method, path, delivered, "", "")
	}
	equal(t, "replies that are described but were not seen", slices.Sorted(maps.Keys(c.unseen)), nil)
}
