package admin

import (
	"time"

	"github.com/labstack/echo/v4"

	"github.com/postern/postern/internal/store"
)

// Pulse is the last few minutes, over all replicas.
type Pulse struct {
	From        time.Time `json:"from"`
	To          time.Time `json:"to"`
	StepSeconds float64   `json:"step_seconds"`
	// Points leaves out the times for which no replica reported.
	Points []Point `json:"points"`
}

// Point is one step. A rate is of posts a second, and a lag is the mean in seconds, or absent if there was nothing to measure.
type Point struct {
	At          time.Time `json:"at"`
	Accepted    float64   `json:"accepted"`
	Delivered   float64   `json:"delivered"`
	EndedBadly  float64   `json:"ended_badly"`
	Depth       int64     `json:"depth"`
	AgeSeconds  float64   `json:"age_seconds"`
	DeliveryLag *float64  `json:"delivery_lag,omitempty"`
	FanoutLag   *float64  `json:"fanout_lag,omitempty"`
	AckLag      *float64  `json:"ack_lag,omitempty"`
}

func (a *Admin) pulse(c echo.Context) (Pulse, error) {
	reports, err := a.reports(c.Request().Context(), history)
	return pulseOf(reports, time.Now()), err
}

func pulseOf(reports []report, now time.Time) Pulse {
	to := now.Add(-tick / 4).Truncate(tick).UTC() // the latest tick for which all have had time to report
	pulse := Pulse{From: to.Add(-history), To: to, StepSeconds: tick.Seconds(), Points: []Point{}}
	byTick := map[store.Millis][]report{}
	for _, r := range reports {
		byTick[r.At] = append(byTick[r.At], r)
	}
	var idleUntil time.Time
	for at := pulse.From; !at.After(to); at = at.Add(tick) {
		some := byTick[store.At(at)]
		point := pointOf(at, some)
		if len(some) > 0 {
			idleUntil = at
			if point == (Point{At: at}) {
				idleUntil = at.Add(heartbeat) // idle replicas say nothing between heartbeats
			}
		}
		if !at.After(idleUntil) {
			pulse.Points = append(pulse.Points, point)
		}
	}
	return pulse
}

// pointOf adds up what the replicas did. Depth and age are the same for all, but for when each looked.
func pointOf(at time.Time, reports []report) Point {
	point, sum := Point{At: at}, counts{}
	for _, r := range reports {
		point.Accepted += float64(r.Counts[accepted]) / r.Span.Seconds()
		point.Delivered += float64(r.Counts[delivered]) / r.Span.Seconds()
		point.EndedBadly += float64(r.Counts[endedBadly]) / r.Span.Seconds()
		point.Depth, point.AgeSeconds = max(point.Depth, r.Depth), max(point.AgeSeconds, r.Age.Seconds())
		for i, n := range r.Counts {
			sum[i] += n
		}
	}
	mean := func(lag int) *float64 {
		if sum[lag] == 0 {
			return nil
		}
		return new(float64(sum[lag+1]) / float64(sum[lag]) / 1e6)
	}
	point.DeliveryLag, point.FanoutLag, point.AckLag = mean(deliveryLag), mean(fanoutLag), mean(ackLag)
	return point
}
