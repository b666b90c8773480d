package proxy

import (
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

func FuzzPreferIsBoundedAndOnlyPosternsPartIsTaken(f *testing.F) {
	f.Add("respond-async, wait=5", "return=minimal")
	f.Add(`RESPOND-ASYNC; x=1,WAIT = "4294967295"`, "a, wait=3")
	f.Add("wait=-1,,wait=1e9", `say "respond-async", respond-async, `)
	f.Fuzz(func(t *testing.T, value, foreign string) {
		const usual = 10 * time.Second
		header := http.Header{"Prefer": {value}}
		pref := takePreference(header, usual)
		if pref.wait < 0 || pref.wait > maxWait || pref.async && !strings.Contains(strings.ToLower(value), "respond-async") {
			t.Fatalf("%q gave %+v", value, pref)
		}
		rest := header.Get("Prefer")
		if again := takePreference(header, usual); again != (preference{wait: usual}) {
			t.Fatalf("%q left %q for the backend", value, rest)
		}

		// Whatever another preference quotes is the backend's.
		quoted := "note=" + strconv.Quote(foreign)
		header = http.Header{"Prefer": {quoted + ", wait=3"}}
		if pref := takePreference(header, usual); pref != (preference{wait: 3 * time.Second}) || header.Get("Prefer") != quoted {
			t.Fatalf("%s gave %+v, and left %q", quoted, pref, header["Prefer"])
		}
	})
}
