package drill

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const maxExamples = 5

// A Finding is one way of breaking a promise, and how often it was seen.
type Finding struct {
	Count    int
	Examples []string // the first few
}

func (f *Finding) add(format string, args ...any) {
	f.Count++
	if f.Count <= maxExamples {
		f.Examples = append(f.Examples, fmt.Sprintf(format, args...))
	}
}

// A Report is the outcome of a drill.
type Report struct {
	Accepted, Delivered, Failed, Unknown int // posts
	Rows                                 int // message rows, over all inboxes
	Faults                               int
	Took                                 time.Duration

	Lost      Finding // posts that never ended, or that ended as something that the backend does not bear out
	Doubled   Finding // messages and rows that should not be there
	Reordered Finding // messages and rows out of their room's order
	Missing   Finding // rows

	// Trouble is whatever else went wrong: a stall, a replica that exited, a reply that no fault excuses.
	Trouble error
}

type column struct {
	name string
	Finding
}

func (r *Report) findings() []column {
	return []column{{"lost", r.Lost}, {"doubled", r.Doubled}, {"reordered", r.Reordered}, {"missing rows", r.Missing}}
}

// Err is nil if Postern kept its promises, and enough got through to show it.
func (r *Report) Err() error {
	var errs []error
	for _, c := range r.findings() {
		if c.Count > 0 {
			errs = append(errs, fmt.Errorf("%d %s, such as:\n  %s", c.Count, c.name, strings.Join(c.Examples, "\n  ")))
		}
	}
	if r.Delivered*2 <= r.Accepted {
		errs = append(errs, fmt.Errorf("only %d of %d posts were delivered, which is too few to prove anything", r.Delivered, r.Accepted))
	}
	return errors.Join(append(errs, r.Trouble)...)
}

// String is the closing table.
func (r *Report) String() string {
	var table strings.Builder
	line := func(name string, n int) { fmt.Fprintf(&table, "%-12s %9d\n", name, n) }
	line("accepted", r.Accepted)
	line(delivered, r.Delivered)
	line(failed, r.Failed)
	line(unknown, r.Unknown)
	for _, c := range r.findings() {
		line(c.name, c.Count)
	}
	fmt.Fprintf(&table, "\n%d faults and %d inbox rows in %v", r.Faults, r.Rows, r.Took.Round(time.Second))
	return table.String()
}
