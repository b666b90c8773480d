package check

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/postern/postern/internal/operator"
)

// shadow shows what the Postern that is serving this file has seen in shadow mode.
func (c *checker) shadow(ctx context.Context) {
	seen, err := shadowCounts(ctx, operator.URL(c.cfg))
	if err != nil {
		c.print("skip", "shadow", "no Postern answers at %s", c.cfg.Admin.Listen)
		return
	}
	for _, route := range c.cfg.Routes {
		counts, total := seen[route.Name], 0.0
		var faults []string
		for _, result := range slices.Sorted(maps.Keys(counts)) {
			total += counts[result]
			if result != "keyed" && result != "keyless" {
				faults = append(faults, fmt.Sprintf("%.0f as %q", counts[result], result))
			}
		}
		switch {
		case total == 0:
			c.print("note", "shadow", "%s: no request has matched yet", route.Name)
		case len(faults) > 0:
			c.fail("shadow", "%s: %.0f posts, %.0f with a key; would refuse %s", route.Name, total, counts["keyed"], strings.Join(faults, ", "))
		default:
			c.print("ok", "shadow", "%s: %.0f posts, %.0f with a key", route.Name, total, counts["keyed"])
		}
	}
}

// shadowCounts returns the posts that a replica has seen, by route and result.
func shadowCounts(ctx context.Context, adminURL string) (map[string]map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, adminURL+"/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	seen := map[string]map[string]float64{}
	for _, series := range families["postern_shadow_posts_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if seen[labels["route"]] == nil {
			seen[labels["route"]] = map[string]float64{}
		}
		seen[labels["route"]][labels["result"]] = series.GetCounter().GetValue()
	}
	return seen, err
}
