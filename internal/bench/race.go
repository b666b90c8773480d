package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// entrant is one system on one workload. Rows that name the same entrant share its runs.
type entrant struct {
	system, workload string
	measure          func(*trial)
}

var (
	posternAsync   = &entrant{"Postern", "async", asyncOnPostern}
	posternTraced  = &entrant{"Postern", "async, traced", asyncTraced}
	groupMQAsync   = &entrant{"GroupMQ", "async", func(t *trial) { t.throughput(t.async(), t.GroupMQ()) }}
	jetStreamAsync = &entrant{"JetStream", "async", func(t *trial) { t.throughput(t.async(), t.JetStream()) }}

	posternWait   = &entrant{"Postern", "wait", func(t *trial) { onPostern(t, t.wait()) }}
	restateWait   = &entrant{"Restate", "wait", func(t *trial) { onRestate(t, t.wait()) }}
	posternSerial = &entrant{"Postern", "serial", func(t *trial) { onPostern(t, t.serial()) }}
	restateSerial = &entrant{"Restate", "serial", func(t *trial) { onRestate(t, t.serial()) }}

	posternFanOut     = &entrant{"Postern", "fan-out", fanOutOnPostern}
	centrifugoFanOut  = &entrant{"Centrifugo", "fan-out", fanOutOnCentrifugo}
	posternBig        = &entrant{"Postern", "10,000 members", bigRoomOnPostern}
	centrifugoBig     = &entrant{"Centrifugo", "10,000 members", bigRoomOnCentrifugo}
	posternSockets    = &entrant{"Postern", "sockets", socketsOnPostern}
	centrifugoSockets = &entrant{"Centrifugo", "sockets", socketsOnCentrifugo}

	posternPass = &entrant{"Postern", "pass-through", passThroughPostern}
	nginxPass   = &entrant{"nginx", "pass-through", func(t *trial) { t.passThrough(t.Nginx()) }}
)

// The figures that rows compare.
const (
	postRate     = "posts/s"
	rowRate      = "rows/s"
	requestRate  = "requests/s"
	bigRoomTime  = "one post, ms"
	rowBytes     = "Valkey bytes a row"
	lastingBytes = "Valkey bytes a row, an hour later"
	recordBytes  = "Valkey bytes a delivered post"
	socketBytes  = "bytes a socket"
	droppedSpans = "spans dropped"
)

// row compares Postern's median of one figure with the best of its peers' medians.
type row struct {
	name, title, figure string
	postern             *entrant
	peers               []*entrant // none: the targets apply to the figure itself, and not to a ratio
	less                bool       // less is better
	must, goal          float64
}

func (r row) key() string { return r.name }

var rows = []row{
	{"async", "async, delivered posts/s", postRate, posternAsync, []*entrant{groupMQAsync, jetStreamAsync}, false, 2, 3},
	{"wait", "wait, posts/s", postRate, posternWait, []*entrant{restateWait}, false, 4, 6},
	{"serial", "serial, round trips/s", postRate, posternSerial, []*entrant{restateSerial}, false, 3, 5},
	{"fanout", "fan-out, rows/s", rowRate, posternFanOut, []*entrant{centrifugoFanOut}, false, 4, 8},
	{"bigroom", "one post to 10,000 members, ms", bigRoomTime, posternBig, []*entrant{centrifugoBig}, true, 1. / 4, 1. / 8},
	{"row", "Valkey memory for a row, bytes", rowBytes, posternFanOut, []*entrant{centrifugoFanOut}, true, 1. / 3, 1. / 5},
	{"socket", "memory for an idle socket, at 10,000, bytes", socketBytes, posternSockets, []*entrant{centrifugoSockets}, true, 1. / 2, 1. / 3},
	{"pass", "pass-through, requests/s", requestRate, posternPass, []*entrant{nginxPass}, false, 0.4, 1},
	{"record", "Valkey memory for a delivered post's record, bytes", recordBytes, posternAsync, nil, true, 512, 256},
	{"tracing", "async with every post traced, against untraced, posts/s", postRate, posternTraced, []*entrant{posternAsync}, false, 0.8, 0.9},
}

// results holds the figures of each entrant's runs, or nil once one of them has failed.
type results map[*entrant][]figure

func (rs results) values(e *entrant, name string) (values []float64) {
	for _, f := range rs[e] {
		if f.name == name {
			values = append(values, f.value)
		}
	}
	return values
}

// race runs every entrant once, and then all again in the reverse order, and so on: a machine
// whose speed drifts then favours nobody.
func (o options) race() error {
	chosen, err := choose(rows, o.only)
	if err != nil {
		return err
	}
	machine, err := describeMachine(o.paths)
	if err != nil {
		return err
	}
	entrants := entrantsOf(chosen)
	order, measured, failed := slices.Clone(entrants), results{}, map[*entrant]bool{}
	for run := range o.runs {
		for _, e := range order {
			figures, err := o.attempt(fmt.Sprintf("run %d of %d: %s, %s", run+1, o.runs, e.workload, e.system), e.measure)
			measured[e] = append(measured[e], figures...)
			if failed[e] = failed[e] || err != nil; failed[e] {
				delete(measured, e)
			}
		}
		slices.Reverse(order)
	}

	fmt.Printf("%s Medians of %d runs, with their ranges, at scale %g.\n", machine, o.runs, o.scale)
	printHead("Workload", "Postern", "Peer", "Ratio", "Must", "Goal")
	for _, r := range chosen {
		printRow(r.cells(measured)...)
	}
	printHead("Run", "Other figures")
	for _, e := range entrants {
		if others := measured.others(e, chosen); others != "" {
			printRow(e.workload+": "+e.system, others)
		}
	}
	if len(measured) < len(entrants) {
		return errors.New("some runs failed: see FAILED above")
	}
	fmt.Println("\nEvery run passed its audit: nothing lost, doubled, reordered or damaged.")
	return nil
}

// entrantsOf lists the rows' entrants once each, with those that are compared next to each other.
func entrantsOf(chosen []row) (entrants []*entrant) {
	for _, r := range chosen {
		at := len(entrants)
		for _, e := range slices.Concat(r.peers, []*entrant{r.postern}) {
			if i := slices.Index(entrants, e); i >= 0 {
				at = i + 1
			} else {
				entrants = slices.Insert(entrants, at, e)
				at++
			}
		}
	}
	return entrants
}

func (r row) cells(rs results) []string {
	own := rs.values(r.postern, r.figure)
	var (
		peers   []string
		medians []float64
	)
	for _, e := range r.peers {
		values := rs.values(e, r.figure)
		if peers = append(peers, e.system+" "+spread(values)); values != nil {
			medians = append(medians, median(values))
		}
	}
	cells := []string{r.title, spread(own), strings.Join(peers, "; ")}
	if own == nil || len(medians) < len(r.peers) {
		return append(cells, "", "not known", "not known")
	}
	score, unit, ratio := median(own), "", ""
	if len(medians) > 0 {
		best := slices.Max(medians)
		if r.less {
			best = slices.Min(medians)
		}
		score, unit = score/best, "×"
		ratio = number(score) + unit
	}
	// Throughput that was kept by dropping spans is not that of tracing every post.
	dropped := slices.Max(append(rs.values(r.postern, droppedSpans), 0))
	verdict := func(target float64) string {
		sign, holds := "≥", score >= target
		if r.less {
			sign, holds = "≤", score <= target
		}
		text := sign + " " + number(target) + unit
		switch {
		case dropped > 0:
			return text + ": **no**, up to " + number(dropped) + " spans dropped"
		case holds:
			return text + ": yes"
		}
		return text + ": **no**"
	}
	return append(cells, ratio, verdict(r.must), verdict(r.goal))
}

// others gives the medians of those of an entrant's figures that no row shows.
func (rs results) others(e *entrant, chosen []row) string {
	var shown, texts []string
	for _, r := range chosen {
		if r.postern == e || slices.Contains(r.peers, e) {
			shown = append(shown, r.figure)
		}
	}
	for _, f := range rs[e] {
		if !slices.Contains(shown, f.name) {
			shown, texts = append(shown, f.name), append(texts, f.name+": "+number(median(rs.values(e, f.name))))
		}
	}
	return strings.Join(texts, "; ")
}
