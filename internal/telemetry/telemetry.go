// Package telemetry sets up Postern's logs, traces and metrics. None of them may hold message
// text, a credential or a raw URL, and no metric is labelled by room or user.
package telemetry

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/exemplar"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"golang.org/x/time/rate"

	"github.com/postern/postern/config"
)

const scope = "github.com/postern/postern"

// Telemetry is what each part of Postern reports through.
type Telemetry struct {
	Log    *slog.Logger
	Tracer trace.Tracer
	*Metrics

	registry *prometheus.Registry
	closers  []func(context.Context) error
	// A traced post makes twice the garbage. The collector counts this, which is never touched, and so runs half as often.
	ballast []byte
}

// NewLogger returns the logger that the configuration asks for.
func NewLogger(w io.Writer, cfg config.Log) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.Level)) // config has checked it
	if cfg.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}

// New reads the standard OTEL_* variables. Nothing is exported until they name an endpoint or an exporter.
func New(ctx context.Context, log *slog.Logger, version, replica string) (*Telemetry, error) {
	t := &Telemetry{Log: log, Tracer: noop.Tracer{}, registry: prometheus.NewRegistry()}
	res, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "postern"),
		attribute.String("service.version", version), attribute.String("service.instance.id", replica)),
		resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil { // what could be read is in res
		log.Warn("part of OTEL_RESOURCE_ATTRIBUTES is ignored", "error", err)
	}
	complain := &rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		complain.Do(func() { log.Warn("telemetry was not exported", "error", err) })
	}))

	if enabled("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT") {
		exporter, err := autoexport.NewSpanExporter(ctx)
		if err != nil {
			return nil, err
		}
		var batching []sdktrace.BatchSpanProcessorOption
		if os.Getenv("OTEL_BSP_MAX_QUEUE_SIZE") == "" { // the default holds a twentieth of a second at full speed
			batching = append(batching, sdktrace.WithMaxQueueSize(16384))
		}
		traces := sdktrace.NewTracerProvider(sdktrace.WithResource(res), sdktrace.WithBatcher(exporter, batching...))
		t.Tracer, t.closers = traces.Tracer(scope), append(t.closers, traces.Shutdown)
		t.ballast = make([]byte, 48<<20)
	}

	t.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scrape, err := otelprometheus.New(otelprometheus.WithRegisterer(t.registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(res), sdkmetric.WithReader(scrape), sdkmetric.WithExemplarFilter(exemplar.AlwaysOffFilter)}
	// The shared endpoint alone does not turn this on: it is most often a trace store that takes no metrics.
	if enabled("OTEL_METRICS_EXPORTER", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT") {
		push, err := autoexport.NewMetricReader(ctx)
		if err != nil {
			return nil, err
		}
		options = append(options, sdkmetric.WithReader(push))
	}
	metrics := sdkmetric.NewMeterProvider(options...)
	t.closers = append(t.closers, metrics.Shutdown)
	t.Metrics = newMetrics(metrics.Meter(scope))
	return t, nil
}

func enabled(exporter string, endpoints ...string) bool {
	if strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv(exporter) == "none" {
		return false
	}
	for _, name := range append(endpoints, exporter) {
		if os.Getenv(name) != "" {
			return true
		}
	}
	return false
}

// Handler serves the metrics to Prometheus.
func (t *Telemetry) Handler() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{})
}

// Close exports what is left, but does not wait long for a collector that is down.
func (t *Telemetry) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var err error
	for _, closer := range t.closers {
		err = errors.Join(err, closer(ctx))
	}
	return err
}
