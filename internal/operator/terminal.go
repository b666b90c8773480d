package operator

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
)

// Terminal runs the operator's commands, and writes what they find.
type Terminal struct {
	Client
	// Out takes the results, and Progress what is said on the way to them.
	Out, Progress io.Writer
	// JSON has results written as the API gave them.
	JSON bool
}

// show writes a result: as JSON, or else as text describes it.
func (t *Terminal) show(result any, text func(*sheet)) error {
	if t.JSON {
		encoded, err := json.MarshalIndent(result, "", "  ")
		if err != nil {
			return err
		}
		for line := range strings.SplitSeq(string(encoded), "\n") {
			if _, err := fmt.Fprintln(t.Out, escape(line)); err != nil {
				return err
			}
		}
		return nil
	}
	s := &sheet{tabwriter.NewWriter(t.Out, 0, 0, 2, ' ', 0)}
	text(s)
	return s.w.Flush()
}

// sheet lines up the cells of neighbouring rows. Whatever it is given stays text.
type sheet struct{ w *tabwriter.Writer }

func (s *sheet) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = escape(cell)
	}
	_, _ = fmt.Fprintln(s.w, strings.Join(cells, "\t")) // Flush reports it
}

func (s *sheet) linef(format string, args ...any) { s.row(fmt.Sprintf(format, args...)) }

// escape replaces what a terminal would obey or hide, such as an escape sequence or a change of direction,
// with \u and a number. Within a JSON string, that means the same.
func escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

// span writes a duration as briefly as its size allows.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return strconv.FormatInt(d.Milliseconds(), 10) + "ms"
	case d < 10*time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func seconds(n float64) string { return span(time.Duration(n * float64(time.Second))) }
