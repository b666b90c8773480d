package main

import (
	"errors"
	"fmt"
	"slices"
)

// item is one way to stretch Postern, measured once at each of two sizes.
type item struct {
	name, size string // size says what the numbers count
	sizes      [2]int
	measure    func(t *trial, size int)
}

func (i item) key() string { return i.name }

var items = []item{
	{"bodies", "KiB in a body", [2]int{64, 1024}, largeBodies},
	{"slow", "ms for the backend to answer", [2]int{50, 500}, slowBackend},
	{"crowd", "senders in one room", [2]int{200, 2000}, crowdedRoom},
	{"rooms", "rooms", [2]int{10_000, 100_000}, manyRooms},
	{"drain", "queued posts, ten in a room", [2]int{100_000, 1_000_000}, drain},
	{"neighbour", "members in a busy room", [2]int{10_000, 100_000}, bigNeighbour},
	{"hints", "sockets", [2]int{1000, 10_000}, hints},
	{"reconnect", "sockets", [2]int{1000, 10_000}, reconnect},
	{"sync", "rows in an inbox", [2]int{1000, 10_000}, syncPages},
	{"startup", "queued posts", [2]int{10_000, 100_000}, startUp},
	{"operator", "queued posts", [2]int{10_000, 100_000}, operate},
	{"idle", "sockets", [2]int{1000, 10_000}, idle},
	{"topology", "senders who wait", [2]int{32, 320}, topologies},
	{"calls", "posts a second in each room", [2]int{2, 20}, backendCalls},
}

func (o options) goWide() error {
	chosen, err := choose(items, o.only)
	if err != nil {
		return err
	}
	machine, err := describeMachine(o.paths)
	if err != nil {
		return err
	}
	var (
		table  [][]string
		failed bool
	)
	for _, it := range chosen {
		lines := [][]string{{"**" + it.name + "**: " + it.size, "", ""}}
		for i, size := range it.sizes {
			if o.size != "both" && o.size != [2]string{"usual", "large"}[i] {
				continue
			}
			lines[0][1+i] = "**" + commas(size) + "**"
			figures, err := o.attempt(fmt.Sprintf("%s: %d %s", it.name, size, it.size), func(t *trial) { it.measure(t, size) })
			if err != nil {
				failed, lines[0][1+i] = true, lines[0][1+i]+" FAILED"
			}
			for _, f := range figures {
				at := slices.IndexFunc(lines, func(line []string) bool { return line[0] == f.name })
				if at < 0 {
					at, lines = len(lines), append(lines, []string{f.name, "", ""})
				}
				lines[at][1+i] = number(f.value)
			}
		}
		table = append(table, lines...)
	}

	fmt.Printf("%s One run of each, at scale %g.\n", machine, o.scale)
	printHead("Item", "Usual", "Large")
	for _, line := range table {
		printRow(line...)
	}
	if failed {
		return errors.New("some items failed: see FAILED above")
	}
	return nil
}
