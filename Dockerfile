FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/respool ./cmd/respool

# Alpine rather than scratch, for the wget of the health check. The image holds
# no Postgres and no engine: give it DATABASE_URL and --engine.
FROM alpine:3.24
RUN adduser -D -u 10001 respool
COPY --from=build /out/respool /usr/local/bin/respool
# A number, so that Kubernetes can tell that it is not root.
USER 10001
ENV RESPOOL_LISTEN=0.0.0.0:8700
EXPOSE 8700
HEALTHCHECK --interval=5s --timeout=5s --start-period=1m CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8700/readyz"]
ENTRYPOINT ["respool"]
CMD ["--help"]
