# From the top of the checkout:
#   docker build -f deploy/Dockerfile --build-arg VERSION=$(git describe --tags --always) -t postern .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/postern/postern/internal/server.version=$VERSION" \
    -o /postern ./cmd/postern

# Root certificates and nothing else: no shell, and no Valkey, so the configuration must have valkey.url.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /postern /usr/local/bin/postern
USER 65532:65532
ENV POSTERN_CONFIG=/etc/postern/postern.yaml
EXPOSE 8080 8081
ENTRYPOINT ["postern"]
CMD ["serve"]
