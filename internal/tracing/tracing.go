// Package tracing owns respool's OpenTelemetry spans. A response's trace crosses
// NATS and Postgres inside its request, so a further attempt on another worker
// joins the same trace. No span contains a user's or a model's text.
package tracing

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

const (
	service     = "respool"
	parentField = "traceparent"
)

// Export sends spans over OTLP/HTTP if the standard variables name an endpoint.
// Stop sends what is left.
func Export(ctx context.Context) (stop func(), err error) {
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") == "" && os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return func() {}, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	about, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service)), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("set up tracing: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(about))
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // a collector that is away must not delay the exit
	}, nil
}

// Start begins a span.
func Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	return otel.Tracer(service).Start(ctx, "respool."+name, options...)
}

// Record adds a span that ends now to a response's trace, if it has one.
func Record(parent, name string, began time.Time, responseID string, attributes ...attribute.KeyValue) {
	if parent != "" {
		_, span := Start(Under(context.Background(), parent), name, trace.WithTimestamp(began), trace.WithAttributes(Response(responseID)))
		span.SetAttributes(attributes...)
		span.End()
	}
}

// Response labels a span with its response.
func Response(id string) attribute.KeyValue { return attribute.String("respool.response", id) }

// Parent returns the current span as a W3C traceparent, or "" if there is none.
func Parent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[parentField]
}

// Under returns a context whose current span is parent, a result of Parent.
func Under(ctx context.Context, parent string) context.Context {
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{parentField: parent})
}

// Extract joins the trace of an incoming request.
func Extract(ctx context.Context, header http.Header) context.Context {
	return Under(ctx, header.Get(parentField))
}

// Inject passes the trace on in an outgoing request.
func Inject(ctx context.Context, header http.Header) {
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
}
