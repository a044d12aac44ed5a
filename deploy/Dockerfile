# From the top of a checkout: docker build -f deploy/Dockerfile -t kvd .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
RUN --mount=type=bind,target=. \
    --mount=type=cache,target=/go/pkg/mod \
    --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /image/usr/local/bin/kvd ./cmd/kvd
RUN mkdir -m 1777 /image/tmp && mkdir /empty

FROM scratch
COPY --from=build /image/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /empty /var/lib/kvd
USER 65532:65532
# On these addresses a node refuses to start without credentials.
ENV KVD_DATA=/var/lib/kvd KVD_HTTP=:8098 KVD_PEER=:8099 KVD_PB=:8087
VOLUME /var/lib/kvd
EXPOSE 8087 8098 8099
ENTRYPOINT ["/usr/local/bin/kvd"]
CMD ["serve"]
